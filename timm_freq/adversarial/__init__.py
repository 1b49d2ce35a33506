"""Threat models, attacks and objectives. Everything here works in [0, 1] pixels."""

from timm_freq.adversarial.attacks import NFGSM, PGD, Attack, Classifier
from timm_freq.adversarial.objectives import kl_divergence
from timm_freq.adversarial.pixel_model import PixelModel, eval_mode
from timm_freq.adversarial.threat import Norm, Threat, check_pixels, parse_budget

__all__ = [
    "NFGSM",
    "PGD",
    "Attack",
    "Classifier",
    "Norm",
    "PixelModel",
    "Threat",
    "check_pixels",
    "eval_mode",
    "kl_divergence",
    "parse_budget",
]
