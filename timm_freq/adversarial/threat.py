"""The threat model: which changes to an image an attacker may make."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

import torch
from torch import Tensor

from timm_freq.errors import InputError

Norm = Literal["linf", "l2"]


def parse_budget(text: str | float) -> float:
    """Read a length in pixel units, written as `8/255` or `0.03`."""
    try:
        return float(Fraction(str(text).replace(" ", "")))
    except (ValueError, ZeroDivisionError, OverflowError):
        raise InputError(f"a budget is a number such as 8/255 or 0.03; got {text!r}") from None


def check_pixels(images: Tensor) -> None:
    """Refuse anything but a floating-point (B, C, H, W) batch in [0, 1]."""
    if images.ndim != 4 or images.numel() == 0:
        raise InputError(f"images must be a non-empty (B, C, H, W) batch; got shape {tuple(images.shape)}")
    low, high = (value.item() for value in images.aminmax())
    if not (images.is_floating_point() and 0 <= low <= high <= 1):
        raise InputError(
            f"images must be floating-point pixels in [0, 1]; got {images.dtype} from {low:.8g} to {high:.8g}. "
            "Divide 0-255 values by 255, and leave normalisation to PixelModel"
        )


def _lengths(batch: Tensor) -> Tensor:
    return batch.square().sum((1, 2, 3), keepdim=True).sqrt()


@dataclass(frozen=True, kw_only=True)
class Threat:
    """A ball of radius `eps` around each image, in [0, 1] pixel units."""

    norm: Norm = "linf"
    eps: float = 8 / 255

    def __post_init__(self) -> None:
        if self.norm not in ("linf", "l2"):
            raise InputError(f"norm must be 'linf' or 'l2'; got {self.norm!r}")
        if not 0 <= self.eps < float("inf"):
            raise InputError(f"eps must be zero or positive, such as 8/255; got {self.eps:g}")
        if self.norm == "linf" and self.eps >= 1:
            raise InputError(
                f"eps is in [0, 1] pixel units and must be below 1 for Linf; got {self.eps:g}. "
                f"Did you mean {self.eps:g}/255?"
            )

    @classmethod
    def of(cls, norm: Norm, eps: float | None) -> "Threat":
        """The threat for a budget that the user may have left out. Only Linf has a default."""
        if eps is None and norm == "l2":
            raise InputError("the L2 norm needs its own eps; 0.5 is usual for CIFAR-10")
        return cls(norm=norm) if eps is None else cls(norm=norm, eps=eps)

    def __str__(self) -> str:
        levels = self.eps * 255
        if self.norm == "linf" and levels > 0 and abs(levels - round(levels)) < 1e-9:
            return f"Linf {round(levels)}/255"
        return f"{self.norm.capitalize()} {self.eps:g}"

    def random_offset(self, images: Tensor) -> Tensor:
        """A random perturbation inside the ball, for each image."""
        if self.norm == "linf":
            return torch.empty_like(images).uniform_(-self.eps, self.eps)
        direction = self.ascent(torch.randn_like(images))
        return direction * self.eps * torch.rand_like(images[:, :1, :1, :1])

    def ascent(self, grad: Tensor) -> Tensor:
        """The step of length 1 in this norm that raises the loss fastest."""
        if self.norm == "linf":
            return grad.sign()
        # A confident model's gradient is so small that its squares underflow, so scale it up first.
        tiny = torch.finfo(grad.dtype).tiny
        grad = grad / grad.abs().amax((1, 2, 3), keepdim=True).clamp_min(tiny)
        return grad / _lengths(grad).clamp_min(tiny)

    def project(self, adversarial: Tensor, clean: Tensor, eps: Tensor | None = None) -> Tensor:
        """Bring `adversarial` into the ball around `clean`, and into [0, 1]. `eps` (B, 1, 1, 1) sets each radius."""
        radius = clean.new_tensor(self.eps) if eps is None else eps
        delta = adversarial - clean
        if self.norm == "linf":
            delta = delta.clamp(-radius, radius)
        else:
            delta = delta * (radius / _lengths(delta).clamp_min(1e-12)).clamp_max(1)
        return (clean + delta).clamp(0, 1)

    def allows(self, adversarial: Tensor, clean: Tensor) -> Tensor:
        """For each image, whether it lies in [0, 1] and, up to fp32 rounding, in the ball."""
        order, rounding = (float("inf"), 1e-6) if self.norm == "linf" else (2, 1e-5 * (1 + self.eps))
        distance: Tensor = torch.linalg.vector_norm((adversarial - clean).flatten(1).cpu().double(), order, dim=1)
        in_box = ((adversarial >= 0) & (adversarial <= 1)).flatten(1).all(1)
        return in_box & (distance <= self.eps + rounding).to(in_box.device)
