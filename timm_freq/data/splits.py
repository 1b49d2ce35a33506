"""Keep the images that score a model apart from those that train it."""

import logging

import torch

from timm_freq.data.collection import Collection
from timm_freq.data.image_set import ImageSet
from timm_freq.data.seen import SeenImages
from timm_freq.data.split_names import ROLES
from timm_freq.errors import InputError

logger = logging.getLogger(__name__)

HELD_OUT = "held-out"  # Stands for a split's name where the images were taken from the training split.


def hold_out(images: ImageSet, fraction: float, earlier: SeenImages) -> tuple[ImageSet, ImageSet]:
    """Split checked images into those to train on and `fraction` of each class.

    The choice follows the files' content, so it is the same in every run and copies of a file stay together.
    Files that the first weights were trained on are never held out.
    """
    assert images.digests is not None, "the images are checked"
    fresh, chosen = ~images.among(earlier.trained), []
    for label in images.labels.unique():
        members = images.labels == label
        distinct = len(images.digests[members].unique())
        count = min(max(1, round(fraction * distinct)), distinct - 1)
        chosen.append(images.digests[members & fresh].unique()[:count])
    held = images.among(torch.cat(chosen))
    if not held.any():
        raise InputError("no image can be held out: a class needs two, and one that the model has not trained on")
    logger.info("There is no validation split, so %d of the %d images are held out", held.sum(), len(images))
    return images.select(~held), images.select(held)


def without_trained(images: ImageSet, trained: torch.Tensor, split: str) -> ImageSet:
    leaked = images.among(trained)
    if leaked.all():
        raise InputError(f"every image in the {split} split is one of the model's training images")
    if leaked.any():
        logger.info(
            "Left out %d of the %d images in the %s split: they are training images", leaked.sum(), len(images), split
        )
    return images.select(~leaked)


def scoring_split(
    collection: Collection, split: str | None, seen: SeenImages, train_split: str = "train"
) -> tuple[ImageSet, str, int]:
    """The checked images to score, their split's name, and the number left out of it.

    With no `split`, these are the first there is of test, validation and training, less the model's training images.
    A validation split that the data lacks is the one that the model held out.
    """
    if split is None:
        name = collection.find("test") or collection.find("val") or collection.find(train_split) or "test"
        whole = collection.load(name).checked()
        images = without_trained(whole, seen.trained, name)
        return (images, HELD_OUT, 0) if _only_held_out(images, name, seen) else (images, name, len(whole) - len(images))
    if split in ROLES["val"] and not collection.find(split) and len(seen.held_out):
        images = collection.load(train_split).checked()
        if not images.among(seen.held_out).any():
            raise InputError(f"the data has no {split} split, and none of the images that the model held out")
        return images.select(images.among(seen.held_out)), HELD_OUT, 0
    return collection.load(split).checked(), collection.find(split) or split, 0


def _only_held_out(images: ImageSet, name: str, seen: SeenImages) -> bool:
    return name.lower() not in ROLES["val"] and bool(images.among(seen.held_out).all())
