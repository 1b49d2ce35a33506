"""Adversarially robust image models for timm. Importing this package registers them."""

from timm_freq import models
from timm_freq.adversarial import FGSM, NFGSM, PGD, PixelModel, Threat
from timm_freq.errors import InputError
from timm_freq.evaluation import ResultRecord, evaluate, evaluate_curve, load_records
from timm_freq.hub import export, import_checkpoint, push
from timm_freq.layers import FPCM, GAS, set_cutoff
from timm_freq.models import add_fpcm
from timm_freq.version import __version__

__all__ = [
    "FGSM",
    "FPCM",
    "GAS",
    "NFGSM",
    "PGD",
    "InputError",
    "PixelModel",
    "ResultRecord",
    "Threat",
    "__version__",
    "add_fpcm",
    "evaluate",
    "evaluate_curve",
    "export",
    "import_checkpoint",
    "load_records",
    "models",
    "push",
    "set_cutoff",
]
