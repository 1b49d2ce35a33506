"""timm's Muon in fp32, for hardware that only emulates bfloat16."""

from collections.abc import Callable
from typing import Any

import torch
from timm.optim import Muon
from torch.overrides import TorchFunctionMode

from timm_freq.adversarial.precision import has_native_bfloat16


class _Float32ForBfloat16(TorchFunctionMode):
    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if kwargs and kwargs.get("dtype") == torch.bfloat16:
            kwargs = kwargs | {"dtype": torch.float32}
        return func(*args, **kwargs or {})


class _Float32Muon(Muon):
    def step(self, closure: Any = None) -> Any:
        with _Float32ForBfloat16():
            return super().step(closure)  # type: ignore[no-untyped-call]


def without_emulation(optimizer: torch.optim.Optimizer, device: torch.device) -> torch.optim.Optimizer:
    """Muon orthogonalises in bfloat16 and has no setting for it. Emulated, that takes far longer than the network."""
    if type(optimizer) is Muon and not has_native_bfloat16(device):
        optimizer.__class__ = _Float32Muon  # timm's factory has made its groups and defaults already.
    return optimizer
