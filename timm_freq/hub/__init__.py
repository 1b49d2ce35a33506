"""A model on its way in or out: foreign checkpoints, the folder, the card, ONNX and the Hub."""

from timm_freq.hub.card import About, make_card, write_card
from timm_freq.hub.exporting import export
from timm_freq.hub.importing import import_checkpoint
from timm_freq.hub.pushing import Pushed, push

__all__ = ["About", "Pushed", "export", "import_checkpoint", "make_card", "push", "write_card"]
