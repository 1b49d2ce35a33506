"""The settings that follow from the model and the data when the user leaves them out."""

from dataclasses import replace
from typing import Any

from timm_freq.data import SMALL_SIDE
from timm_freq.models import Imported, Provenance
from timm_freq.training.config import TrainConfig

_SGD_FAMILY = ("sgd", "sgdw", "sgdp", "momentum", "nesterov")


def fill_defaults(
    config: TrainConfig, *, side: int, train_images: int, ranks: int, earlier: Provenance | Imported | None = None
) -> TrainConfig:
    """`config` with every default spelt out, for a model that sees `side` pixels and was trained as in `earlier`."""
    if isinstance(earlier, Provenance) and (earlier.attack == "none" or min(earlier.resolution) != side):
        earlier = None
    if config.eps is None and earlier and earlier.norm:
        config = replace(config, norm=earlier.norm, eps=earlier.eps)
    small = side <= SMALL_SIDE
    # A small folder still gets eight steps an epoch. Mixup needs an even batch.
    share = train_images // (8 * ranks * config.grad_accum_steps)
    batch_size = config.batch_size or max(2, min(128 if small else 32, share - share % 2))
    sgd_lr = 0.01 if config.starts_trained else 0.1
    scale = config.scale or (() if small or config.head_only else (0.5, 1.0))
    defaults: dict[str, Any] = {
        "batch_size": batch_size,
        "validation_batch_size": batch_size,
        "lr": sgd_lr if config.opt.lower() in _SGD_FAMILY else 1e-3,
        "eps": 8 / 255 if small else 4 / 255,
        "crop_padding": 0 if scale or config.head_only else side // 8,
    }
    return replace(
        config, scale=scale, **{key: value for key, value in defaults.items() if getattr(config, key) is None}
    )
