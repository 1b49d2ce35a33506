"""What a model attends to: measurements, and matplotlib figures of them."""

from timm_freq.explain.cutoff import plot_cutoff
from timm_freq.explain.gradcam import grad_cam, plot_grad_cam
from timm_freq.explain.spectrum import Spectrum, high_share, measure_spectrum, plot_spectra

__all__ = ["Spectrum", "grad_cam", "high_share", "measure_spectrum", "plot_cutoff", "plot_grad_cam", "plot_spectra"]
