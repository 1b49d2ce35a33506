"""3x3 convolutions with a quarter of the multiplications, for CPUs that have only AVX2.

This is Winograd's F(4x4, 3x3) (Lavin and Gray, 2016), which PyTorch's CPU kernels lack. A map is cut into tiles of 4x4
outputs. A fixed linear map takes each tile's 6x6 inputs to 36 planes, in which the convolution is one matrix product
over the channels, and a second leads back. Results differ from the direct method's by a few parts in a million.
"""

import math
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from timm_freq.adversarial.pixel_model import PixelModel

# Below these, the transforms cost more than they save. Above, the kernels' fourfold size is too much memory.
_CHANNELS = range(64, 641)
_FEWEST_TILES, _LEAST_FILL = 24, 0.7
_TILES_AT_ONCE = 256  # Keeps the planes in the cache.
_CONSTANT_PLANE = 7  # The point (1, 1), which reaches every output of its tile with the weight 1.


@contextmanager
def fast_convolutions(model: PixelModel, *, frozen: bool = False) -> Iterator[None]:
    """Use the method where it pays, while the weights stay as they are. With `frozen`, they get no gradient."""
    # Checkpointing would repeat the forward pass after this block has ended.
    repeats = not frozen and any(getattr(module, "grad_checkpointing", False) for module in model.modules())
    with ExitStack() as undo:
        for conv in () if repeats else model.modules():
            if type(conv) is nn.Conv2d and "forward" not in vars(conv) and suits(model, conv):
                weight, bias = (t.detach() if frozen and t is not None else t for t in (conv.weight, conv.bias))
                conv.forward = Convolution(weight, bias)  # type: ignore[method-assign, arg-type]
                undo.callback(delattr, conv, "forward")
        yield


def has_fast_convolutions(model: PixelModel) -> bool:
    """Whether the method suits one of the model's convolutions, and that one is in channels_last."""
    convs = (module for module in model.modules() if type(module) is nn.Conv2d)
    return any(suits(model, conv) and conv.weight.stride(1) == 1 for conv in convs)


def has_slow_convolutions(device: torch.device) -> bool:
    """With AVX-512, direct convolutions can outrun the matrix products that the method needs."""
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2"


def suits(model: PixelModel, conv: nn.Conv2d) -> bool:
    shape = (conv.kernel_size, conv.stride, conv.padding, conv.dilation, conv.groups, conv.padding_mode)
    return (
        shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")
        and not conv._forward_pre_hooks  # Pruning and weight norm make a new weight in one.
        and conv.in_channels in _CHANNELS
        and conv.out_channels in _CHANNELS
        and (model.amp_dtype or conv.weight.dtype) == torch.float32
        and model.model._compiled_call_impl is None
        and has_slow_convolutions(conv.weight.device)
    )


class Convolution:
    """`F.conv2d(x, weight, bias, padding=1)`, for a 3x3 `weight` that does not change. Only channels_last is faster."""

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        self.weight, self.bias = weight, bias

    def __call__(self, input: Tensor) -> Tensor:
        height, width = input.shape[-2:]
        tiles = _tiles(height, width)
        pays = input.ndim == 4 and len(input) * tiles >= _FEWEST_TILES and height * width >= _LEAST_FILL * 16 * tiles
        if not pays or input.stride(1) != 1 or torch.is_autocast_enabled("cpu"):
            return F.conv2d(input, self.weight, self.bias, padding=1)
        output: Tensor = _Convolve.apply(input, self._kernels, self.bias)
        return output

    @cached_property
    @torch.enable_grad()  # A later pass may need the gradient that this one does not.
    def _kernels(self) -> Tensor:
        """(36, K, C)"""
        spread = torch.kron(_evaluation(3), _evaluation(3)).float()
        return (spread @ self.weight.permute(2, 3, 0, 1).reshape(9, -1)).view(36, *self.weight.shape[:2])


class _Convolve(torch.autograd.Function):
    """Works through the batch in parts. The backward pass is the same three linear steps, transposed."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kernels: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x if kernels.requires_grad else None, kernels)
        output = _like(x, kernels.shape[1])
        for plan, part, result in _parts(x, output):
            planes = plan.split(part).view(36, -1, x.shape[1]) @ kernels.mT
            if bias is not None:
                planes[_CONSTANT_PLANE] += bias
            result.copy_(plan.join(planes.flatten(0, 1)))
        return output

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, Tensor | None]:
        x, kernels = ctx.saved_tensors
        _, outputs, inputs = kernels.shape
        grad_x, grad_kernels = _like(grad, inputs), None if x is None else torch.zeros_like(kernels)
        for plan, part, result, *seen in _parts(grad, grad_x, *([] if x is None else [x])):
            planes = plan.join_transposed(part).view(36, -1, outputs)
            result.copy_(plan.split_transposed((planes @ kernels).flatten(0, 1)))
            if grad_kernels is not None:
                grad_kernels.baddbmm_(planes.mT, plan.split(*seen).view(36, -1, inputs))
        return grad_x, grad_kernels, grad.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None


def _like(x: Tensor, channels: int) -> Tensor:
    return torch.empty(len(x), channels, *x.shape[2:], dtype=x.dtype, memory_format=torch.channels_last)


def _tiles(height: int, width: int) -> int:
    return math.ceil(height / 4) * math.ceil(width / 4)


def _parts(*maps: Tensor) -> Iterator[Any]:
    """For a few images at a time: their plan, and each of `maps` as (pixels, channels), a view if channels_last."""
    height, width = maps[0].shape[2:]
    count = math.ceil(_TILES_AT_ONCE / _tiles(height, width))
    for parts in zip(*(each.detach().permute(0, 2, 3, 1).split(count) for each in maps), strict=True):
        yield _plan(len(parts[0]), height, width), *(part.contiguous().flatten(0, 2) for part in parts)


class _Sparse:
    """A sparse matrix that multiplies from the left. `embedding_bag` is PyTorch's fast kernel for that."""

    def __init__(self, rows: Tensor, columns: Tensor, values: Tensor, height: int) -> None:
        rows, order = rows.sort(stable=True)
        self.starts = torch.searchsorted(rows, torch.arange(height), out_int32=True)
        self.columns, self.values = columns[order].int(), values[order].float()

    def __call__(self, x: Tensor) -> Tensor:
        return F.embedding_bag(self.columns, x, self.starts, mode="sum", per_sample_weights=self.values)


class _Plan(NamedTuple):
    """The maps between (pixels, channels) and (36 x tiles, channels). Padding is their missing entries."""

    split: _Sparse
    split_transposed: _Sparse
    join_transposed: _Sparse
    join: _Sparse


def _evaluation(terms: int) -> Tensor:
    """(6, terms): from a polynomial's coefficients to its values at 0, 1, -1, 2, -2 and infinity."""
    powers = torch.tensor([0, 1, -1, 2, -2], dtype=torch.float64)[:, None] ** torch.arange(terms)
    return torch.cat([powers, torch.eye(terms)[-1:]])


@lru_cache(32)
def _plan(count: int, height: int, width: int) -> _Plan:
    tiles, across = _tiles(height, width), math.ceil(width / 4)
    image, tile = torch.arange(count).view(-1, 1, 1), torch.arange(tiles).view(-1, 1)
    maps = []
    for matrix, margin in ((_evaluation(6).inverse().T.round(decimals=12), 1), (_evaluation(4), 0)):
        square, side = torch.kron(matrix.contiguous(), matrix.contiguous()), matrix.shape[1]
        plane, cell = square.nonzero(as_tuple=True)
        y, x = tile // across * 4 + cell // side - margin, tile % across * 4 + cell % side - margin
        inside = (y >= 0) & (y < height) & (x >= 0) & (x < width)
        planes, pixels, values = (
            each.masked_select(inside.expand(count, -1, -1))
            for each in ((plane * count + image) * tiles + tile, (image * height + y) * width + x, square[plane, cell])
        )
        maps.append(_Sparse(planes, pixels, values, 36 * count * tiles))
        maps.append(_Sparse(pixels, planes, values, count * height * width))
    return _Plan(*maps)
