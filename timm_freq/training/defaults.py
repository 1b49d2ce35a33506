"""The settings that follow from the model and the data when the user leaves them out."""

from dataclasses import replace
from typing import Any

from torch import nn

from timm_freq.data import SMALL_SIDE
from timm_freq.models import Imported, Provenance
from timm_freq.training.config import TrainConfig

_SGD_FAMILY = ("sgd", "sgdw", "sgdp", "momentum", "nesterov")


def with_relative_lr(config: TrainConfig, model: nn.Module, resumed: TrainConfig | None) -> TrainConfig:
    """Turn `relative_lr` into `lr`. Adam's steps ignore the weights' size, which differs widely among checkpoints."""
    if config.relative_lr is None:
        return config
    if resumed:  # The first weights are gone, and the run may predate its recipe's relative rate.
        relative_lr = None if resumed.relative_lr is None else config.relative_lr
        return replace(config, lr=resumed.lr if config.lr is None else config.lr, relative_lr=relative_lr)
    if config.lr is not None:
        return config
    weights = [parameter.detach() for parameter in model.parameters() if parameter.ndim > 1]
    mean_square = sum(float(each.square().sum()) for each in weights) / sum(each.numel() for each in weights)
    return replace(config, lr=float(f"{config.relative_lr * mean_square**0.5:.2g}"))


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
