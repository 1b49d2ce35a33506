"""FPCM's two passes over a map, each with a backward of its own that touches the map fewer times than autograd's."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from timm_freq.layers.filters import low_pass


def spatial_mean(x: Tensor) -> Tensor:
    """The zero frequency of (B, C, H, W), as (B, C, 1, 1)."""
    if not torch.jit.is_scripting():  # noqa: SIM102  # TorchScript skips only a test that stands alone.
        if _is_eager():
            mean: Tensor = _SpatialMean.apply(x)
            return mean
    return x.mean((2, 3), keepdim=True)


def blend(x: Tensor, mix: Tensor, scale: float, beta: Tensor, flat: bool, reflect: bool) -> Tensor:
    """scale * (x / 2 + mix * (low_pass(x) - x / 2)), for `mix` (B, C, 1, 1)."""
    if not torch.jit.is_scripting():  # noqa: SIM102
        if _is_eager():
            blended: Tensor = _Blend.apply(x, mix, scale, beta, flat, reflect)
            return blended
    return torch.addcmul(x * (scale / 2 * (1 - mix)), low_pass(x, beta, flat, reflect), scale * mix)


def _is_eager() -> bool:
    """Tracers, compilers and function transforms get the plain operations, which they know."""
    transformed = torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0
    return not (torch.compiler.is_compiling() or torch.jit.is_tracing() or transformed)


class _SpatialMean(torch.autograd.Function):
    """A plain mean's gradient is a whole contiguous map, which also slows every channels_last layer before it."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        ctx.shape = x.shape
        return F.avg_pool2d(x, x.shape[2:]) if x.is_cpu and x.stride(1) == 1 else x.mean((2, 3), keepdim=True)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        spread: Tensor = grad / (ctx.shape[2] * ctx.shape[3])
        return spread.expand(ctx.shape)


class _Blend(torch.autograd.Function):
    """The filter is symmetric, so the backward pass is the same blend of the gradient, and keeps no filtered map."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, mix: Tensor, scale: float, beta: Tensor, flat: bool, reflect: bool) -> Tensor:
        ctx.save_for_backward(x, mix)
        ctx.scale, ctx.filter = scale, (beta.clone(), flat, reflect)  # The schedule changes beta in place.
        return _mixed(x, low_pass(x, beta, flat, reflect), mix, scale)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, mix = ctx.saved_tensors
        if x.stride(1) == 1:  # Global pooling sends back a contiguous gradient.
            grad = grad.contiguous(memory_format=torch.channels_last)
        low = low_pass(grad, *ctx.filter)
        grad_mix = ctx.scale * low.sub(grad, alpha=0.5).mul_(x).sum((2, 3), keepdim=True)
        return _mixed(grad, low, mix, ctx.scale), grad_mix, None, None, None, None


def _mixed(x: Tensor, low: Tensor, mix: Tensor, scale: float) -> Tensor:
    # Not in place in `low`, which is a view: autograd would then refuse a later in-place activation.
    return (x * (scale / 2 * (1 - mix))).addcmul_(low, scale * mix)
