"""When a search can run in bfloat16."""

import torch

from timm_freq.adversarial.threat import Threat

# bfloat16 spaces the largest normalised pixels one grey level apart.
_SMALLEST_CHANGE = 2 / 255


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return (
        device.type == "cpu"
        and torch.backends.cpu.get_cpu_capability() == "AVX512"
        and torch.cpu._is_avx512_bf16_supported()
    )


def search_dtype(device: torch.device, threat: Threat | None, values: int) -> torch.dtype | None:
    """bfloat16, if it is fast here and would not round away an attack on images of `values` values. Else None."""
    if threat and (threat.eps if threat.norm == "linf" else threat.eps / values**0.5) < _SMALLEST_CHANGE:
        return None
    return torch.bfloat16 if has_native_bfloat16(device) else None
