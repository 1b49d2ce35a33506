"""The registered timm models, and their way to and from disk."""

from timm_freq.models.folder import Provenance, read_provenance, save_folder
from timm_freq.models.loading import label_names, load_weights, open_model
from timm_freq.models.resnet import FPCMResNet
from timm_freq.models.wide_resnet import FPCMWideResNet

__all__ = [
    "FPCMResNet",
    "FPCMWideResNet",
    "Provenance",
    "label_names",
    "load_weights",
    "open_model",
    "read_provenance",
    "save_folder",
]
