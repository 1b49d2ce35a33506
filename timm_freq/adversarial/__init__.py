"""Threat models, attacks, objectives and weight perturbation. Everything here works in [0, 1] pixels."""

from timm_freq.adversarial.attacks import FGSM, NFGSM, PGD, Attack, Strategy
from timm_freq.adversarial.awp import perturb_weights
from timm_freq.adversarial.folding import folded
from timm_freq.adversarial.gradients import scaled_gradients
from timm_freq.adversarial.las import StrategyPolicy, StrategySpace
from timm_freq.adversarial.objectives import MART, TRADES, Objective, hard_labels
from timm_freq.adversarial.pixel_model import PixelModel, eval_mode
from timm_freq.adversarial.precision import search_dtype
from timm_freq.adversarial.threat import Norm, Threat, check_pixels, parse_budget
from timm_freq.adversarial.winograd import fast_convolutions, has_fast_convolutions

__all__ = [
    "FGSM",
    "MART",
    "NFGSM",
    "PGD",
    "TRADES",
    "Attack",
    "Norm",
    "Objective",
    "PixelModel",
    "Strategy",
    "StrategyPolicy",
    "StrategySpace",
    "Threat",
    "check_pixels",
    "eval_mode",
    "fast_convolutions",
    "folded",
    "hard_labels",
    "has_fast_convolutions",
    "parse_budget",
    "perturb_weights",
    "scaled_gradients",
    "search_dtype",
]
