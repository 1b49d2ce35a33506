"""timm's transforms, ending in uint8 pixels. Training, evaluation and prediction all get theirs here."""

import logging
from typing import Any

from timm.data import create_transform
from torchvision.transforms import Compose, Grayscale

from timm_freq.data.image_set import Transform
from timm_freq.errors import InputError

logger = logging.getLogger(__name__)

SMALL_SIDE = 64  # Up to this size a model is treated as CIFAR's are, and above it as ImageNet's.


def pixel_transform(
    data_config: dict[str, Any], *, scale: tuple[float, ...] = (), aa: str = "", color_jitter: float = 0.0
) -> Transform:
    """The model's own resize and crop or, with `scale`, a random one; then any colour augmentation."""
    channels = data_config["input_size"][0]
    if channels not in (1, 3):
        raise InputError(f"images are read as grey or RGB, but the model takes {channels} channels")
    *geometry, to_tensor = create_transform(**data_config, normalize=False).transforms
    fill: dict[str, Any] = {"mean": tuple(data_config["mean"]) * (3 // len(data_config["mean"]))}
    options: dict[str, Any] = {
        "scale": scale or None,
        "hflip": 0,
        "auto_augment": aa or None,
        "color_jitter": color_jitter or None,
    }
    try:
        random_crop, colour, _ = create_transform(**data_config | fill | options, is_training=True, separate=True)
    except (AssertionError, ValueError, KeyError) as error:
        raise InputError(f"cannot set up --aa {aa}: {error}") from None
    grey = [Grayscale()] if channels == 1 else []
    transform: Transform = Compose([*([random_crop] if scale else geometry), colour, *grey, to_tensor])
    return transform


def note_shrinking(side: int, data_config: dict[str, Any]) -> None:
    """Tell the user if images with this shorter side lose most of their detail."""
    size = min(data_config["input_size"][1:])
    if size <= SMALL_SIDE and side >= 4 * size:
        logger.info(
            f"Note: this model sees {size} px, so your images shrink {side // size} times. "
            "fpcm_resnet18_224 and fpcm_resnet50_224 can be trained at 224 px."
        )
