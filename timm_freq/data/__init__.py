"""Images as batches of [0, 1] pixels."""

from timm_freq.data.augment import crop_and_flip, resize
from timm_freq.data.cifar import load_cifar10
from timm_freq.data.image_file import read_image
from timm_freq.data.image_set import ImageSet, stratified_order

__all__ = ["ImageSet", "crop_and_flip", "load_cifar10", "read_image", "resize", "stratified_order"]
