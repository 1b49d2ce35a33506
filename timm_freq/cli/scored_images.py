"""The images that `eval` scores: fitted to the model, and with a warning for whatever flatters it."""

from dataclasses import replace

from timm.data import resolve_input_data_config
from torch import nn

from timm_freq.data import CIFAR_NAMES, Collection, ImageSet, note_shrinking, pixel_transform, scoring_split
from timm_freq.data.split_names import public_name
from timm_freq.errors import InputError
from timm_freq.models import Provenance, label_names, read_seen_images

_USES = ("was trained", "had its best epoch chosen")


def scored_images(
    collection: Collection, split: str | None, train_split: str, model: nn.Module, provenance: Provenance | None
) -> tuple[ImageSet, str, list[str]]:
    """The images, their split's name, and the warnings."""
    seen, warnings = read_seen_images(model), []
    images, split, left_out = scoring_split(collection, split, seen, train_split)
    for use, digests in zip(_USES, (seen.trained, seen.held_out), strict=True):
        if count := int(images.among(digests).sum()):
            warnings.append(f"the model {use} on {count} of these {len(images)} images, so this score flatters it")
    if collection.classes:
        warnings.append(f"a class map chose {len(collection.classes)} classes, so repeating this score needs that map")
    if left_out:
        warnings.append(f"{left_out} of the split's images were left out, because the model was trained on them")
    if provenance and provenance.dataset == collection.name and collection.name in CIFAR_NAMES:
        for use, used in zip(_USES, (provenance.train_split, provenance.held_out_split), strict=True):
            if split == used:
                warnings.append(f"the model {use} on the {split} split, so this score flatters it")
    elif provenance and provenance.dataset not in CIFAR_NAMES and not len(seen.trained):
        warnings.append("the model's folder has lost seen_images.json, so these may be images that it trained on")

    if names := label_names(model):
        images = images.relabel(names)
    elif model.num_classes == len(images.label_names):
        warnings.append("the model has no class names, so its outputs were taken to be in the data set's order")
    else:
        raise InputError(f"the model has {model.num_classes} classes, but the data set has {len(images.label_names)}")

    config = resolve_input_data_config(model)
    if images.stored_shape != tuple(config["input_size"]) or config["crop_pct"] != 1:
        if images.stored_shape:
            warnings.append("the images were resampled for this model, so published scores are not comparable")
        images = replace(images, transform=pixel_transform(config))
    note_shrinking(images.side, config)
    return images, public_name(split), warnings
