"""A model in eval mode, made cheaper for the many passes of an attack."""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import torch
from timm.layers import BatchNormAct2d
from torch import Tensor, nn

from timm_freq.adversarial.pixel_model import PixelModel, eval_mode
from timm_freq.adversarial.winograd import Convolution, fast_convolutions, suits

_NORMS = (nn.BatchNorm2d, nn.SyncBatchNorm, BatchNormAct2d)  # These very types: a subclass may compute anything.
_PAIRS: WeakKeyDictionary[nn.Module, tuple[list[nn.Module], list[tuple[Any, Any]]]] = WeakKeyDictionary()


@contextmanager
def folded(model: PixelModel, images: Tensor) -> Iterator[None]:
    """Put `model` in eval mode, with each batch norm folded into the convolution that feeds it, and cast once.

    The function stays the same up to rounding. Gradients reach the pixels, and not the convolutions' weights.
    """
    with eval_mode(model), ExitStack() as undo:
        if model.model._compiled_call_impl is None:  # A compiler does its own fusing, and would start again.
            modules = list(model.model.modules())
            if model not in _PAIRS or _PAIRS[model][0] != modules:  # Freezing, for one, replaces batch norms.
                _PAIRS[model] = modules, _find_pairs(model, images[:1])
            for conv, norm in (pair for pair in _PAIRS[model][1] if "forward" not in vars(pair[0])):
                weight, bias = _fold(conv, norm, model.amp_dtype or conv.weight.dtype)
                direct = partial(conv._conv_forward, weight=weight, bias=bias)
                conv.forward = Convolution(weight, bias) if suits(model, conv) else direct
                norm.forward = norm.act.forward if isinstance(norm, BatchNormAct2d) else nn.Identity().forward
                undo.callback(delattr, conv, "forward")
                undo.callback(delattr, norm, "forward")
        with fast_convolutions(model, frozen=True):
            yield


@torch.no_grad()
def _fold(conv: Any, norm: Any, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    scale = norm.weight * (norm.running_var + norm.eps).rsqrt()
    before, after = (0 if bias is None else bias for bias in (conv.bias, norm.bias))
    bias = after + scale * (before - norm.running_mean)
    return (conv.weight * scale.view(-1, 1, 1, 1)).to(dtype), bias.to(dtype)


@torch.enable_grad()
def _find_pairs(model: PixelModel, image: Tensor) -> list[tuple[Any, Any]]:
    """The convolutions whose output goes to one batch norm and nowhere else. Only a pass's graph can show that."""
    calls: list[tuple[Any, object, object]] = []

    def note(module: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        if inputs:
            calls.append((module, inputs[0].grad_fn, output.grad_fn))

    with ExitStack() as hooks:
        for module in model.modules():
            plain = not (module._forward_hooks or module._forward_pre_hooks or "forward" in vars(module))
            if plain and type(module) in (nn.Conv2d, *_NORMS):
                hooks.enter_context(module.register_forward_hook(note))
        logits = model(image.detach().float().requires_grad_())

    readers: Counter[object] = Counter()
    waiting = [logits.grad_fn] if logits.grad_fn else []
    while waiting:
        for node, _ in waiting.pop().next_functions:
            readers[node] += 1
            if node is not None and readers[node] == 1:
                waiting.append(node)
    times = Counter(module for module, _, _ in calls)
    convs = {made: module for module, _, made in calls if made and type(module) is nn.Conv2d and times[module] == 1}
    return [
        (convs[taken], norm)
        for norm, taken, _ in calls
        if type(norm) in _NORMS and times[norm] == 1 and norm.affine and norm.track_running_stats
        if not norm.training and taken in convs and readers[taken] == 1
    ]
