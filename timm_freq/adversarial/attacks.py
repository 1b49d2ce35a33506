"""Gradient attacks.

An attack maps a model of pixels, images (B, C, H, W) in [0, 1] and targets to detached fp32 images. Targets are
labels (B,) or probabilities (B, K). The caller chooses the model's mode, and no parameter receives a gradient.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from timm_freq.adversarial.gradients import scaled_gradients
from timm_freq.adversarial.threat import Threat, check_pixels
from timm_freq.errors import InputError

Classifier = Callable[[Tensor], Tensor]
Attack = Callable[[Classifier, Tensor, Tensor], Tensor]


class Strategy(NamedTuple):
    """PGD's settings for each image, as three tensors (B,)."""

    eps: Tensor
    step_size: Tensor
    steps: Tensor


def _as_pixels(images: Tensor) -> Tensor:
    check_pixels(images)
    return images.detach().float()  # Half precision rounds a step of 2/255 coarsely.


@torch.enable_grad()  # Evaluation loops call attacks under no_grad.
def _logits_and_gradient(model: Classifier, images: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    images = images.detach().requires_grad_()

    def loss_and_logits() -> tuple[Tensor, Tensor]:
        logits = model(images).float()
        # A sum keeps each image's gradient independent of the batch size.
        return F.cross_entropy(logits, targets, reduction="sum"), logits

    (grad,), _, logits = scaled_gradients(model, loss_and_logits, [images])
    return logits.detach(), grad


@dataclass(frozen=True, kw_only=True)
class FGSM:
    """One step from the clean image (Goodfellow et al., 2015). `step_size` defaults to eps."""

    threat: Threat = Threat()
    step_size: float | None = None

    def __post_init__(self) -> None:
        _check_step_size(self.step_size, self.threat)

    def __call__(self, model: Classifier, images: Tensor, targets: Tensor) -> Tensor:
        clean = _as_pixels(images)
        _, grad = _logits_and_gradient(model, clean, targets)
        return self.threat.project(clean + (self.step_size or self.threat.eps) * self.threat.ascent(grad), clean)


@dataclass(frozen=True, kw_only=True)
class NFGSM:
    """N-FGSM (de Jorge et al., 2022): noise of up to `noise` * eps, one sign step, and no projection.

    Its examples leave the eps-ball on purpose, so it is for training only. `step_size` defaults to eps.
    """

    threat: Threat = Threat()
    step_size: float | None = None
    noise: float = 2.0

    def __post_init__(self) -> None:
        if self.threat.norm != "linf":
            raise InputError("N-FGSM is defined for Linf only; use PGD for L2")
        _check_step_size(self.step_size, self.threat)

    def __call__(self, model: Classifier, images: Tensor, targets: Tensor) -> Tensor:
        clean = _as_pixels(images)
        start = (clean + self.noise * self.threat.random_offset(clean)).clamp(0, 1)
        _, grad = _logits_and_gradient(model, start, targets)
        return (start + (self.step_size or self.threat.eps) * grad.sign()).clamp(0, 1)


@dataclass(frozen=True, kw_only=True)
class PGD:
    """Untargeted PGD (Madry et al., 2018).

    `step_size` defaults to eps / 4, or to 2.5 eps / steps when there are too few steps to cross the ball that way.
    The start is a random point of the ball or, with `start_std`, Gaussian noise of that size, as in TRADES.
    """

    threat: Threat = Threat()
    steps: int = 10
    step_size: float | None = None
    start_std: float | None = None

    def __post_init__(self) -> None:
        if self.steps < 1:
            raise InputError(f"PGD needs at least one step; got {self.steps}")
        _check_step_size(self.step_size, self.threat)

    def __call__(self, model: Classifier, images: Tensor, targets: Tensor) -> Tensor:
        """Take every step for every image, as training needs."""
        clean = _as_pixels(images)
        adversarial = self._start(clean)
        for _ in range(self.steps):
            _, grad = _logits_and_gradient(model, adversarial, targets)
            adversarial = self._step(adversarial, grad, clean)
        return adversarial

    def until_fooled(self, model: Classifier, images: Tensor, labels: Tensor) -> Tensor:
        """Stop each image at its first misclassified iterate: cheaper for scoring, and no later step undoes a hit."""
        clean = _as_pixels(images)
        adversarial = self._start(clean)
        active = torch.arange(len(clean), device=clean.device)
        for _ in range(self.steps):
            logits, grad = _logits_and_gradient(model, adversarial[active], labels[active])
            correct = logits.argmax(1) == labels[active]
            active = active[correct]
            if len(active) == 0:
                break
            adversarial[active] = self._step(adversarial[active], grad[correct], clean[active])
        return adversarial

    def following(self, strategy: Strategy, model: Classifier, images: Tensor, targets: Tensor) -> Tensor:
        """Give each image its own budget, step size and step count. Finished images leave the batch."""
        clean = _as_pixels(images)
        eps, step_size = strategy.eps.view(-1, 1, 1, 1), strategy.step_size.view(-1, 1, 1, 1)
        adversarial = self.threat.project(self._start(clean), clean, eps)
        for step in range(int(strategy.steps.max())):
            active = strategy.steps > step
            _, grad = _logits_and_gradient(model, adversarial[active], targets[active])
            moved = adversarial[active] + step_size[active] * self.threat.ascent(grad)
            adversarial[active] = self.threat.project(moved, clean[active], eps[active])
        return adversarial

    def _start(self, clean: Tensor) -> Tensor:
        if self.start_std is None:
            return self.threat.project(clean + self.threat.random_offset(clean), clean)
        return self.threat.project(clean + self.start_std * torch.randn_like(clean), clean)

    def _step(self, adversarial: Tensor, grad: Tensor, clean: Tensor) -> Tensor:
        step_size = self.step_size or self.threat.eps * max(0.25, 2.5 / self.steps)
        return self.threat.project(adversarial + step_size * self.threat.ascent(grad), clean)


def _check_step_size(step_size: float | None, threat: Threat) -> None:
    limit = 1 if threat.norm == "linf" else float("inf")
    if step_size is not None and not 0 < step_size < limit:
        raise InputError(
            f"the attack's step size is a positive length in [0, 1] pixel units, such as 2/255; got {step_size:g}"
        )
