"""Whether a run is in mixed precision."""

import math
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from timm_freq.adversarial import eval_mode, search_dtype
from timm_freq.errors import InputError
from timm_freq.training.config import TrainConfig


def uses_amp(config: TrainConfig, model: nn.Module, input_size: tuple[int, ...], device: torch.device) -> bool:
    """`config.amp` or, by default, whether bfloat16 is both fast and safe. `model` is still on the CPU."""
    bfloat16, amp = config.amp_dtype == "bfloat16", config.amp
    if amp is None:
        threat = None if config.attack == "none" else config.threat
        amp = bfloat16 and search_dtype(device, threat, math.prod(input_size)) is not None
    if amp and bfloat16 and device.type == "cpu" and not config.head_only:
        channels, *full_size = input_size
        smallest = min([tuple(full_size), *((size, size) for size in config.epoch_sizes)], key=lambda size: size[1])
        if _strides_over_one_column(model, torch.zeros(1, channels, *smallest)):
            if config.amp:
                raise InputError(
                    f"at {smallest[1]} px, {config.model} has a map so narrow that PyTorch's bfloat16 gradients are "
                    "wrong on a CPU; use larger images, or --no-amp"
                )
            return False
    return amp


@torch.no_grad()
def _strides_over_one_column(model: nn.Module, x: Tensor) -> bool:
    """For such a convolution, oneDNN leaves part of the bfloat16 weight gradient as uninitialised memory."""
    widths = []

    def note(_conv: nn.Module, inputs: tuple[Any, ...]) -> None:
        widths.append(inputs[0].shape[3])

    with eval_mode(model), ExitStack() as hooks:
        for conv in model.modules():
            if isinstance(conv, nn.Conv2d) and conv.stride[1] > 1 and conv.kernel_size[1] > 1:
                hooks.enter_context(conv.register_forward_pre_hook(note))
        model(x)
    return 1 in widths
