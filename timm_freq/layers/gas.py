"""The Global Advantage Stream (arXiv 2306.08336)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from timm_freq.errors import InputError
from timm_freq.layers.entropy_filter import best_radius, blurred, entropies, low_spectrum

# These build their matrices from the input's shape, so FX keeps each as one call.
torch.fx.wrap("best_radius")
torch.fx.wrap("blurred")
torch.fx.wrap("low_spectrum")

RADII = tuple(12 ** (step / 15) for step in range(16))  # Bounded: a photo's entropy often rises without end.
SIZE = 64  # At the largest radius, the gain beyond SIZE / 2 cycles is under 0.03.
SEARCH_SIZE = 80


class RadiusSearch(nn.Module):
    """Map spectra to the radii (B,) that give the highest entropy. A forward hook can read or replace them."""

    def __init__(self) -> None:
        super().__init__()
        self.radii, self.size = list(RADII), SEARCH_SIZE

    def forward(self, spectrum: Tensor) -> Tensor:
        return best_radius(spectrum, self.radii, self.size)


class EntropyFilter(nn.Module):
    """Low-pass each image at the radius that maximises its entropy. Maps (B, C, H, W) to pixels (B, C, 64, 64).

    The choice of radius has no gradient, and the filter does. `mean` and `std` say how the input was normalised.
    """

    def __init__(self, mean: Sequence[float] = (0.0,), std: Sequence[float] = (1.0,)) -> None:
        super().__init__()
        self.size = SIZE
        self.search = RadiusSearch()
        self.set_statistics(mean, std)

    def set_statistics(self, mean: Sequence[float], std: Sequence[float]) -> None:
        if min(std) <= 0:
            raise InputError(f"std must be positive; got {tuple(std)}")
        # Not buffers, which would be rounded along with a half-precision model.
        self.mean, self.std = [float(value) for value in mean], [float(value) for value in std]

    def entropies(self, x: Tensor) -> Tensor:
        """(B, 16): each image's entropy in bits at each of `RADII`."""
        return entropies(low_spectrum(x, self.mean, self.std, self.size), self.search.radii, self.search.size)

    def radius(self, x: Tensor) -> Tensor:
        """(B,): the radius chosen for each image, in cycles per image."""
        radius: Tensor = self.search(low_spectrum(x, self.mean, self.std, self.size))
        return radius

    def forward(self, x: Tensor) -> Tensor:
        spectrum = low_spectrum(x, self.mean, self.std, self.size)
        return blurred(spectrum, self.search(spectrum), self.size).to(x.dtype)


class GAS(nn.Module):
    """The entropy filter, two strided convolutions, pooling and batch norm. Maps (B, C, H, W) to (B, 128, 8, 8).

    Args:
        in_chans: C.
        mean, std: How the input was normalised: one value, or one per channel. By default it is pixels in [0, 1].
    """

    def __init__(
        self,
        in_chans: int = 3,
        mean: Sequence[float] = (0.0,),
        std: Sequence[float] = (1.0,),
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if not {len(mean), len(std)} <= {1, in_chans}:
            raise InputError(f"mean and std need one value, or one for each of {in_chans} channels; got {mean}, {std}")
        placement: dict[str, Any] = {"device": device, "dtype": dtype}
        self.num_features = 128
        self.filter = EntropyFilter(mean, std)
        self.conv1 = nn.Conv2d(in_chans, 64, 5, stride=2, padding=2, **placement)
        self.conv2 = nn.Conv2d(64, self.num_features, 5, stride=2, padding=2, **placement)
        self.pool = nn.MaxPool2d(2)
        self.act = nn.ReLU()
        self.norm = nn.BatchNorm2d(self.num_features, **placement)

    def radius(self, x: Tensor) -> Tensor:
        """(B,): the radius chosen for each image, in cycles per image."""
        return self.filter.radius(x)

    def levels(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The outputs of the two convolutions, and the layer's own."""
        pixels = self.filter(x)
        # Blurring leaves a thin line far fainter than a filled shape, so every image is brought to one contrast.
        centred = pixels - pixels.mean((2, 3), keepdim=True)
        scaled = centred * (centred.square().mean((1, 2, 3), keepdim=True) + 1e-4).rsqrt()
        first = self.conv1(scaled)
        second = self.conv2(first)
        return first, second, self.norm(self.act(self.pool(second)))

    def forward(self, x: Tensor) -> Tensor:
        return self.levels(x)[2]


def set_statistics(model: nn.Module, mean: Sequence[float], std: Sequence[float]) -> None:
    """Tell every GAS in `model` how its input is normalised."""
    for layer in model.modules():
        if isinstance(layer, EntropyFilter):
            layer.set_statistics(mean, std)
