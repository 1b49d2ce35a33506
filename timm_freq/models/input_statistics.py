"""Which mean and std a foreign network's input was normalised with."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import Tensor

from timm_freq.errors import InputError

_MEAN = re.compile(r"(.*\.)?(mean|new_mean|mu)")
_STD = re.compile(r"(.*\.)?(std|new_std|sigma)")


class Statistics(NamedTuple):
    """For each of the three channels, in [0, 1] pixel units."""

    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __str__(self) -> str:
        mean, std = (" ".join(f"{value:.4g}" for value in values) for values in self)
        return f"mean {mean}, std {std}"

    def agrees_with(self, other: "Statistics") -> bool:
        """Up to the rounding of fp16 and of published constants."""
        return all(abs(a - b) < 5e-4 for a, b in zip(self.mean + self.std, other.mean + other.std, strict=True))


STATISTICS = {
    "none": Statistics((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
    "cifar10": Statistics((0.4914, 0.4822, 0.4465), (0.2471, 0.2435, 0.2616)),
    "cifar100": Statistics((0.50707516, 0.48654887, 0.44091784), (0.26733429, 0.25643846, 0.27615047)),  # AWP's.
    "imagenet": Statistics(IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD),
}


def is_statistic(name: str, tensor: Tensor) -> bool:
    return bool(_MEAN.fullmatch(name) or _STD.fullmatch(name)) and tensor.numel() in (1, 3)


def stated_statistics(
    normalize: str | None, mean: Sequence[float] | None, std: Sequence[float] | None
) -> Statistics | None:
    if mean is None and std is None:
        if normalize is not None and normalize not in STATISTICS:
            raise InputError(f"normalize must be one of {', '.join(STATISTICS)}; got {normalize!r}")
        return None if normalize is None else STATISTICS[normalize]
    if normalize is not None or mean is None or std is None:
        raise InputError("give either --normalize, or both --mean and --std")
    return _checked(mean, std, "--mean and --std")


def choose_statistics(
    stated: Statistics | None, tensors: Mapping[str, Tensor], implied: Statistics | None
) -> tuple[Statistics, str]:
    """The file's own statistics, or else the user's, or else the layout's; and which of them it was."""
    if buffers := {name: tensor for name, tensor in tensors.items() if is_statistic(name, tensor)}:
        stored = _stored(buffers)
        if stated and not stated.agrees_with(stored):
            raise InputError(
                f"the checkpoint stores its own normalisation ({stored}), which is not the one given ({stated}); "
                f"leave the flag out, or add --ignore {' '.join(buffers)}"
            )
        if implied and not stated and not implied.agrees_with(stored):
            raise InputError(
                f"the checkpoint stores one normalisation ({stored}) and its layout's authors use another ({implied}); "
                f"repeat the first with --mean and --std, or add --ignore {' '.join(buffers)} for the second"
            )
        return stored, "stored in the file"
    if stated:
        return stated, "as given"
    if implied:
        return implied, "as this layout's authors use"
    raise InputError(
        "the checkpoint does not say how its input was normalised; add --normalize none (TRADES, TRADES-AWP, LAS, "
        "RobustBench's Jia2022), --normalize cifar10 (AT-AWP and LAS-AWP on CIFAR-10), --normalize cifar100 "
        "(AT-AWP on CIFAR-100), --normalize imagenet, or --mean and --std"
    )


def _stored(buffers: Mapping[str, Tensor]) -> Statistics:
    names = " ".join(buffers)
    # Printing an fp32 value gives the shortest decimal that stands for it.
    values = {name: tuple(float(str(x)) for x in t.detach().float().flatten().numpy()) for name, t in buffers.items()}
    means, stds = ({value for name, value in values.items() if kind.fullmatch(name)} for kind in (_MEAN, _STD))
    if len(means) != 1 or len(stds) != 1:
        raise InputError(f"the checkpoint stores no single mean and std; add --ignore {names}, and --mean and --std")
    return _checked(means.pop(), stds.pop(), f"the checkpoint's {names} (which --ignore leaves out)")


def _checked(mean: Sequence[float], std: Sequence[float], source: str) -> Statistics:
    valid = all(0 <= value <= 1 for value in mean) and all(0 < value < math.inf for value in std)
    if not valid or {len(mean), len(std)} - {1, 3}:
        raise InputError(
            f"{source} must each be one or three values in [0, 1] pixel units, with std above 0; "
            f"got {list(mean)} and {list(std)}"
        )
    return Statistics(*(tuple(values) * (3 // len(values)) for values in (mean, std)))
