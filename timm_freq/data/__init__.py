"""Images as batches of [0, 1] pixels."""

from timm_freq.data.augment import crop_and_flip, resize
from timm_freq.data.collection import CIFAR_NAMES, Collection, open_collection
from timm_freq.data.image_file import read_image
from timm_freq.data.image_set import ImageSet, stratified_order
from timm_freq.data.seen import SeenImages
from timm_freq.data.shapes import SHAPES, navon_figures, plain_shapes
from timm_freq.data.splits import HELD_OUT, hold_out, scoring_split, without_trained
from timm_freq.data.transforms import SMALL_SIDE, note_shrinking, pixel_transform

__all__ = [
    "CIFAR_NAMES",
    "HELD_OUT",
    "SHAPES",
    "SMALL_SIDE",
    "Collection",
    "ImageSet",
    "SeenImages",
    "crop_and_flip",
    "hold_out",
    "navon_figures",
    "note_shrinking",
    "open_collection",
    "pixel_transform",
    "plain_shapes",
    "read_image",
    "resize",
    "scoring_split",
    "stratified_order",
    "without_trained",
]
