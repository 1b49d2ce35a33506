"""The machine that the work runs on."""

import ctypes
import platform

import torch

from timm_freq.errors import InputError


def resolve_device(name: str) -> torch.device:
    """The device called `name`, checked to be usable. `auto` is CUDA if there is one, else the CPU."""
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        return torch.empty(0, device=name).device
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"cannot use the device {name!r}: {str(error).splitlines()[0]}") from None


def describe_hardware(device: torch.device) -> str:
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    if device.type == "cpu":
        capability = torch.backends.cpu.get_cpu_capability()
        return f"{platform.machine()} CPU ({capability}), {torch.get_num_threads()} threads"
    return device.type


def keep_freed_memory() -> None:
    """Stop glibc from handing large blocks back to the kernel, which makes every CPU step fault them in again.

    This holds for the whole process, so the commands call it and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4  # M_TRIM_THRESHOLD and M_MMAP_MAX in malloc.h
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 2**31 - 1)
        libc.mallopt(mmap_max, 0)
