"""What training minimises.

An objective maps a model of pixels, clean and adversarial images, and labels to the batch's mean loss and the
adversarial logits. Labels are indices (B,) or, from Mixup, probabilities (B, K). Clean and adversarial images take
separate passes: one joint batch would mix their batch-norm statistics. Gradients flow through both.
"""

from dataclasses import dataclass
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor

from timm_freq.adversarial.attacks import Classifier

_START_STD = 0.001


def hard_labels(labels: Tensor) -> Tensor:
    return labels.argmax(1) if labels.is_floating_point() else labels


def _shares(labels: Tensor, logits: Tensor) -> Tensor:
    return labels if labels.is_floating_point() else F.one_hot(labels, logits.shape[1]).to(logits.dtype)


def kl_divergence(clean_logits: Tensor, adversarial_logits: Tensor) -> Tensor:
    """KL(p(clean) || p(adversarial)) for each image, on log-probabilities, since probabilities underflow to NaN."""
    clean, adversarial = clean_logits.log_softmax(1), adversarial_logits.log_softmax(1)
    return F.kl_div(adversarial, clean, reduction="none", log_target=True).sum(1)


@dataclass(frozen=True, kw_only=True)
class Objective:
    """Cross-entropy on the adversarial images."""

    smoothing: float = 0.0

    @property
    def start_std(self) -> float | None:
        """The Gaussian noise that PGD starts from with this objective. None starts anywhere in the ball."""
        return None

    def attack_targets(self, model: Classifier, images: Tensor, labels: Tensor) -> Tensor:
        """The targets whose cross-entropy the attack raises."""
        return labels

    def __call__(self, model: Classifier, clean: Tensor, adversarial: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        logits = model(adversarial)
        return self._cross_entropy(logits, labels), logits

    def _cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(logits, labels, label_smoothing=self.smoothing)


@dataclass(frozen=True, kw_only=True)
class TRADES(Objective):
    """Clean cross-entropy plus `weight` times the KL divergence (Zhang et al., 2019).

    The attack raises that divergence or, with `attack_loss="ce"`, the labels' cross-entropy, as FPCM's authors do.
    With `loss="squared"`, both terms are squared distances between probabilities, as in SCORE (Pang et al., 2022).
    Those are bounded, so an image that cannot be got right takes little of the gradient. The attack stays the same.
    """

    weight: float = 6.0
    loss: Literal["kl", "squared"] = "kl"
    attack_loss: Literal["kl", "ce"] = "kl"

    @property
    def start_std(self) -> float | None:
        return _START_STD if self.attack_loss == "kl" else None

    @torch.no_grad()
    def attack_targets(self, model: Classifier, images: Tensor, labels: Tensor) -> Tensor:
        """Cross-entropy against the clean prediction has the gradient of the KL divergence from it."""
        return model(images).softmax(1) if self.attack_loss == "kl" else labels

    def __call__(self, model: Classifier, clean: Tensor, adversarial: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        logits, clean_logits = model(adversarial), model(clean)
        if self.loss == "squared":
            answers, classes = clean_logits.softmax(1), logits.shape[1]
            wanted = (1 - self.smoothing) * _shares(labels, logits) + self.smoothing / classes
            errors = (answers - wanted).square() + self.weight * (logits.softmax(1) - answers).square()
            return errors.sum(1).mean(), logits
        divergence = kl_divergence(clean_logits, logits).mean()
        return self._cross_entropy(clean_logits, labels) + self.weight * divergence, logits


@dataclass(frozen=True, kw_only=True)
class MART(Objective):
    """Cross-entropy, a margin to the likeliest wrong class, and a KL term that is larger where the clean image is
    misclassified (Wang et al., 2020). A mixed label gives the same mix of its classes' losses."""

    weight: float = 5.0

    @property
    def start_std(self) -> float | None:
        return _START_STD

    def __call__(self, model: Classifier, clean: Tensor, adversarial: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        logits, clean_logits = model(adversarial), model(clean)
        shares = _shares(labels, logits)
        # The likeliest class is every other class's rival, and the runner-up is its own.
        leaders = logits.topk(2).indices.split(1, dim=1)
        # -log(1 - p_rival), in a form that stays finite when p_rival rounds to 1.
        first, second = (logits.logsumexp(1) - logits.scatter(1, rival, -torch.inf).logsumexp(1) for rival in leaders)
        margin = torch.lerp(first, second, shares.gather(1, leaders[0])[:, 0])
        doubt = 1 - (clean_logits.softmax(1) * shares).sum(1)
        extra = margin + self.weight * doubt * kl_divergence(clean_logits, logits)
        return self._cross_entropy(logits, labels) + extra.mean(), logits
