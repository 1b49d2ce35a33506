"""Signs that a model hides its gradients, so that attacks fail without it being robust (Athalye et al., 2018)."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from timm_freq.adversarial import FGSM, PGD, Threat
from timm_freq.errors import InputError

SAMPLE_SIZE = 16
QUERIES = 50
BLACK_BOX = "the black-box attack broke images that gradient attacks did not: gradients may be masked"


@dataclass
class Sample:
    """The first `SAMPLE_SIZE` images that it is offered."""

    images: Tensor | None = None
    labels: Tensor | None = None

    def offer(self, images: Tensor, labels: Tensor) -> None:
        if self.images is not None and self.labels is not None:
            if len(self.labels) == SAMPLE_SIZE:
                return
            images, labels = torch.cat([self.images, images]), torch.cat([self.labels, labels])
        if len(labels):
            self.images, self.labels = images[:SAMPLE_SIZE].clone(), labels[:SAMPLE_SIZE].clone()


def check_model(model: nn.Module, images: Tensor, labels: Tensor) -> list[str]:
    """Look for random outputs, and for gradients that no attack can follow."""
    images, labels, warnings = images[:SAMPLE_SIZE].clone(), labels[:SAMPLE_SIZE], []
    if not torch.allclose(model(images), model(images), rtol=1e-4, atol=1e-5):
        warnings.append("the model's outputs are random, and these attacks assume that they are not")
    with torch.enable_grad():
        logits = model(images.requires_grad_())
        if not logits.requires_grad:
            raise InputError(
                "the model's outputs have no gradient, so it cannot be attacked; look for detach or no_grad"
            )
        (grad,) = torch.autograd.grad(F.cross_entropy(logits, labels, reduction="sum"), images, materialize_grads=True)
    for fault, found in (("zero", (grad == 0).flatten(1).all(1)), ("not finite", ~grad.isfinite().flatten(1).all(1))):
        if found.any():
            warnings.append(
                f"the gradient is {fault} on {int(found.sum())} of {len(found)} images, which stops attacks"
            )
    return warnings


def check_huge_budget(model: nn.Module, threat: Threat, correct: Sample) -> list[str]:
    """A budget that can turn any image into any other must leave no accuracy."""
    if correct.images is None or correct.labels is None:
        return []
    images, labels = correct.images, correct.labels
    huge = Threat(norm=threat.norm, eps=0.99 * (1 if threat.norm == "linf" else images[0].numel() ** 0.5))
    # From the image itself: a random start this far out fools a model whatever its gradients are.
    attack = PGD(threat=huge, steps=30, step_size=huge.eps / 10, start_std=0)
    left = ~_fooled(model, attack.until_fooled(model, images, labels), labels)
    finding = f"{int(left.sum())} of {len(left)} images survive even {huge}"
    return [f"{finding}: the model masks its gradients or ignores its input"] if _many(left) else []


def check_survivors(model: nn.Module, threat: Threat, survivors: Sample) -> list[str]:
    """Weak attacks must not break what strong ones left."""
    if survivors.images is None or survivors.labels is None:
        return []
    images, labels, warnings = survivors.images, survivors.labels, []
    if _many(_fooled(model, FGSM(threat=threat)(model, images, labels), labels)):
        warnings.append("one step broke images that many steps did not: gradients may be masked")
    if _many(_random_search(model, threat, images, labels)):
        warnings.append(BLACK_BOX)
    return warnings


def _random_search(model: nn.Module, threat: Threat, images: Tensor, labels: Tensor) -> Tensor:
    """Which images fall to flipping the signs of random patches. Unlike Square in L2, this takes any image shape."""
    count, channels, height, width = images.shape
    signs = torch.randn_like(images[:, :, :1]).sign().expand_as(images)
    lowest = images.new_full([count], torch.inf)
    for _ in range(QUERIES):
        top, left = int(torch.randint(height, ())), int(torch.randint(width, ()))
        tried = signs.clone()
        patch = tried[:, :, top : top + 1 + height // 2, left : left + 1 + width // 2]
        patch.copy_(torch.randn(count, channels, 1, 1).sign())
        logits = model(threat.project(images + threat.eps * threat.ascent(tried), images))
        margin = logits.gather(1, labels[:, None])[:, 0] - logits.scatter(1, labels[:, None], -torch.inf).amax(1)
        signs, lowest = torch.where((margin < lowest).view(-1, 1, 1, 1), tried, signs), margin.minimum(lowest)
    return lowest < 0


def _fooled(model: nn.Module, images: Tensor, labels: Tensor) -> Tensor:
    logits: Tensor = model(images)
    return logits.argmax(1) != labels


def _many(flags: Tensor) -> bool:
    """No attack finds everything, so an image or two means nothing."""
    return int(flags.sum()) >= max(3, len(flags) / 4)
