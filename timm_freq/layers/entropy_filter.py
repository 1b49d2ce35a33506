"""Gaussian low-pass filters for whole images, and the entropy that chooses among them.

Radii are in cycles per image, so they mean the same at every size. All of it runs in float64, which autocast and TF32
leave alone: in float32, rounding that differs with the batch moves pixels between bins, and can change the choice.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor


def _cycles(count: int, device: torch.device) -> Tensor:
    """0, 0, 1, 1, 2, ...: the frequencies of `count` waves, which are a cosine and a sine in turn."""
    return (torch.arange(count, device=device) // 2).double()


def _waves(length: int, count: int, device: torch.device) -> Tensor:
    """(length, count): those waves at the centres of `length` pixels."""
    centres = (torch.arange(length, dtype=torch.float64, device=device) + 0.5) * (2 * math.pi / length)
    quarter_turns = (torch.arange(count, device=device) % 2).double() * (math.pi / 2)
    return (centres[:, None] * _cycles(count, device) - quarter_turns).cos()


def _analysis(length: int, count: int, device: torch.device) -> Tensor:
    """The matrix that gives a signal's amplitudes of those waves. Waves too fine for `length` pixels get none."""
    cycles = _cycles(count, device)
    # A wave stands for the frequencies k and -k, which are one and the same at 0 and at length / 2.
    return _waves(length, count, device) * (cycles.sign() + (length - 2 * cycles).sign()) / length


def low_spectrum(x: Tensor, mean: list[float], std: list[float], size: int) -> Tensor:
    """The (B, C, size, size) amplitudes, below size / 2 cycles, of the pixels x * std + mean."""
    rows, columns = _analysis(x.shape[2], size, x.device), _analysis(x.shape[3], size, x.device)
    spectrum = rows.t() @ (x.to(torch.float64, memory_format=torch.contiguous_format) @ columns)
    scale = torch.tensor(std, dtype=torch.float64, device=x.device).view(-1, 1, 1)
    shift = torch.tensor(mean, dtype=torch.float64, device=x.device).view(-1, 1, 1)
    return spectrum * scale + F.pad(shift, [0, size - 1, 0, size - 1])


def blurred(spectrum: Tensor, radius: Tensor, size: int) -> Tensor:
    """The (B, C, size, size) image under the gain exp(-k^2 / (2 radius^2)). `radius` is (B,)."""
    count, device = spectrum.shape[2], spectrum.device
    waves = _waves(size, count, device)
    gain = torch.exp(-0.5 * (_cycles(count, device) / radius.view(-1, 1, 1, 1)) ** 2)
    # Not the left factor transposed: older ONNX Runtimes would fuse that into a product that they lack in float64.
    return (waves * gain) @ spectrum @ (waves.t() * gain.view(-1, 1, count, 1))


def entropies(spectrum: Tensor, radii: list[float], size: int) -> Tensor:
    """(B, radii): the Shannon entropy in bits under each filter, on a grid of `size` pixels a side.

    Pixels are rounded to 256 levels, and the channels' entropies are averaged.
    """
    levels = 255 * spectrum.detach()
    levels[:, :, 0, 0] += 0.5  # Truncating then rounds.
    count, device = spectrum.shape[2], spectrum.device
    waves, cycles, one = _waves(size, count, device), _cycles(count, device), torch.ones(1, device=device)
    empty = one.new_zeros([levels.shape[0], levels.shape[1], 256])
    histograms: list[Tensor] = []
    for radius in radii:
        used = min(count, 2 * math.ceil(5 * radius))  # The waves beyond have gains under 4e-6.
        weighted = waves[:, :used] * torch.exp(-0.5 * (cycles[:used] / radius) ** 2)
        bins = (weighted @ levels[:, :, :used, :used] @ weighted.t()).flatten(2).long().clamp_(0, 255)
        histograms.append(empty.scatter_add(2, bins, one.expand_as(bins)))
    shares = torch.stack(histograms, 1).double() / size**2
    return -(shares * shares.clamp_min(1e-12).log2()).sum(3).mean(2)


def best_radius(spectrum: Tensor, radii: list[float], size: int) -> Tensor:
    candidates = torch.tensor(radii, dtype=torch.float64, device=spectrum.device)
    return candidates[entropies(spectrum, radii, size).argmax(1)]
