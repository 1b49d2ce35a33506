"""How GAS chooses its radius for one image."""

from matplotlib.figure import Figure
from torch import Tensor

from timm_freq.adversarial import check_pixels
from timm_freq.layers import RADII, EntropyFilter


def plot_cutoff(pixels: Tensor) -> Figure:
    """An image (C, H, W) in [0, 1], its entropy at each radius, and what the chosen filter leaves of it."""
    check_pixels(batch := pixels[None])
    layer, figure = EntropyFilter(), Figure(figsize=(10, 3.2), layout="constrained")
    radius = float(layer.radius(batch))
    before, curve, after = figure.subplots(1, 3, width_ratios=(1, 1.5, 1))
    low = layer(batch)[0]
    stretched = 0.5 + (low - low.mean((1, 2), keepdim=True)) / (low.amax((1, 2)) - low.amin((1, 2))).max().clamp_min(
        1 / 255
    )
    for axes, image, title in ((before, pixels, "input"), (after, stretched, f"at {radius:.1f} cycles, stretched")):
        axes.imshow(image.clamp(0, 1).expand(3, -1, -1).permute(1, 2, 0).numpy(), interpolation="bilinear")
        axes.set_title(title)
        axes.axis("off")
    curve.plot(RADII, layer.entropies(batch)[0].tolist(), marker=".")
    curve.axvline(radius, color="grey", linestyle=":")
    curve.set(xlabel="Radius (cycles per image)", ylabel="Entropy (bits)")
    return figure
