"""LAS in training: attack with drawn strategies, and now and then reward the policy by looking one step ahead."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from timm_freq.adversarial import (
    PGD,
    Objective,
    PixelModel,
    Strategy,
    StrategyPolicy,
    Threat,
    eval_mode,
    fast_convolutions,
    folded,
    hard_labels,
    scaled_gradients,
)


@dataclass(frozen=True, kw_only=True)
class LAS:
    """The reward is min(loss, `loss_cap`), plus the robust and the clean accuracy, weighted, of a copy of the
    classifier that has taken one step on the drawn examples. `make_optimizer` gives that copy a fresh optimiser."""

    policy: StrategyPolicy
    threat: Threat
    objective: Objective
    make_optimizer: Callable[[nn.Module], torch.optim.Optimizer]
    interval: int
    loss_cap: float
    robust_weight: float
    clean_weight: float

    def draw(self, images: Tensor) -> Strategy:
        with torch.no_grad(), eval_mode(self.policy):
            strategy: Strategy = self.policy(images)[0]
        return strategy

    def examples(self, model: PixelModel, images: Tensor, labels: Tensor, strategy: Strategy) -> Tensor:
        attack = PGD(threat=self.threat, start_std=self.objective.start_std)
        with folded(model, images):
            return attack.following(strategy, model, images, self.objective.attack_targets(model, images, labels))

    def update_policy(self, model: PixelModel, images: Tensor, labels: Tensor) -> None:
        """One REINFORCE step. `model` is left as it was."""
        strategy, log_probability = self.policy.train()(images)
        adversarial = self.examples(model, images, labels, strategy)
        ahead = copy.deepcopy(model)
        optimizer = self.make_optimizer(ahead.model)
        weights = [weight for weight in ahead.parameters() if weight.requires_grad]
        with fast_convolutions(ahead):
            gradients, loss, _ = scaled_gradients(
                ahead, lambda: self.objective(ahead, images, adversarial, labels), weights
            )
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.grad = gradient
        optimizer.step()
        labels = hard_labels(labels)
        with torch.no_grad(), folded(ahead, images):
            clean = ahead(images).argmax(1) == labels
            robust = clean.clone()
            for _restart in range(2):
                if len(rows := robust.nonzero()[:, 0]):
                    attacked = PGD(threat=self.threat).until_fooled(ahead, images[rows], labels[rows])
                    robust[rows] = ahead(attacked).argmax(1) == labels[rows]
        accuracies = self.robust_weight * robust.float().mean() + self.clean_weight * clean.float().mean()
        reward = loss.detach().clamp_max(self.loss_cap) + accuracies
        if reward.isfinite():  # Otherwise the classifier has diverged, which the loop is about to report.
            self.policy.reinforce(log_probability, reward.item())
