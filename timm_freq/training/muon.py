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


def without_emulation(optimizer: torch.optim.Optimizer, device: torch.device) -> torch.optim.Optimizer:
    """Muon orthogonalises in bfloat16 and has no setting for it. Emulated, that takes far longer than the network."""
    if isinstance(optimizer, Muon) and not has_native_bfloat16(device):
        step = optimizer.step

        def step_in_float32(*args: Any, **kwargs: Any) -> Any:
            with _Float32ForBfloat16():
                return step(*args, **kwargs)

        optimizer.step = step_in_float32  # type: ignore[method-assign]
    return optimizer
