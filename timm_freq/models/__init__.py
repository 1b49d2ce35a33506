"""The registered timm models, and their way to and from disk."""

from timm_freq.models import glp, grafted
from timm_freq.models.folder import Imported, Provenance, read_import, read_provenance, read_seen_images, save_folder
from timm_freq.models.graft import add_fpcm
from timm_freq.models.loading import label_names, load_weights, open_model, read_weights
from timm_freq.models.resnet import FPCMResNet
from timm_freq.models.two_stream import GLP, GASNet
from timm_freq.models.wide_resnet import FPCMWideResNet

__all__ = [
    "GLP",
    "FPCMResNet",
    "FPCMWideResNet",
    "GASNet",
    "Imported",
    "Provenance",
    "add_fpcm",
    "glp",
    "grafted",
    "label_names",
    "load_weights",
    "open_model",
    "read_import",
    "read_provenance",
    "read_seen_images",
    "read_weights",
    "save_folder",
]
