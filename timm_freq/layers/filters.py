"""Gaussian low-pass filters for feature maps. `beta` is a scalar tensor: the cutoff as a share of the map's size."""

import math

import torch
from torch import Tensor


def circulant_gaussian(size: int, beta: Tensor) -> Tensor:
    """The symmetric (size, size) matrix that scales the signed frequency k by exp(-(k / (2 beta size))^2)."""
    index = torch.arange(size, device=beta.device)
    frequency = torch.minimum(index, size - index).to(beta.dtype)
    gain = torch.exp(-((frequency / (2 * beta * size)) ** 2))
    phase = (index[:, None] * index % size).to(beta.dtype) * (2 * math.pi / size)
    kernel = (torch.cos(phase) * gain).mean(1)  # Not a matrix product, which autocast would round.
    return kernel[(index[:, None] - index) % size]


def gaussian_matrix(size: int, beta: Tensor, reflect: bool) -> Tensor:
    """The same blur with edges that wrap or, with `reflect`, that are mirrored."""
    if not reflect:
        return circulant_gaussian(size, beta)
    doubled = circulant_gaussian(2 * size, beta)[:size]  # A signal followed by its mirror image is periodic.
    return doubled[:, :size] + doubled[:, size:].flip(1)


def low_pass_2d(x: Tensor, beta: Tensor, reflect: bool) -> Tensor:
    """Filter (B, C, H, W) along both axes with two small matrix products, keeping dtype and memory format."""
    batch, channels, height, width = x.shape
    beta = beta.to(torch.promote_types(x.dtype, torch.float32))
    rows = gaussian_matrix(height, beta, reflect).to(x.dtype)
    columns = rows if width == height else gaussian_matrix(width, beta, reflect).to(x.dtype)
    if x.stride(1) != 1:
        low = (x @ columns).reshape(batch * channels, height, width)
        return torch.bmm(rows.expand(batch * channels, -1, -1), low).view(x.shape).to(x.dtype)
    # channels_last: multiplying from the left needs no copy of the map.
    low = x.permute(0, 2, 3, 1).reshape(batch * height, width, channels)
    low = torch.bmm(columns.expand(batch * height, -1, -1), low)
    low = torch.bmm(rows.expand(batch, -1, -1), low.view(batch, height, width * channels))
    return low.view(batch, height, width, channels).permute(0, 3, 1, 2).to(x.dtype)


def low_pass_flat(x: Tensor, beta: Tensor) -> Tensor:
    """Filter (B, C, H, W) along the flattened H*W axis with the gain exp(-k^2 / (2 (beta H W)^2)).

    This filter is not separable, and its matrix would have (H W)^2 entries, so it takes a real FFT in at least fp32.
    """
    signal = x.flatten(2).to(torch.promote_types(x.dtype, torch.float32))
    length = signal.shape[-1]
    frequency = torch.arange(length // 2 + 1, device=x.device, dtype=signal.dtype)
    gain = torch.exp(-0.5 * (frequency / (beta.to(signal.dtype) * length)) ** 2)
    low = torch.fft.irfft(torch.fft.rfft(signal) * gain, n=length)
    return torch.empty_like(x).copy_(low.reshape(x.shape))


def low_pass(x: Tensor, beta: Tensor, flat: bool, reflect: bool) -> Tensor:
    return low_pass_flat(x, beta) if flat else low_pass_2d(x, beta, reflect)
