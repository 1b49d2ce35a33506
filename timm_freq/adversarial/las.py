"""The policy of LAS (Jia et al., 2022): a network that draws PGD's budget, step size and step count for each image."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.distributions import Categorical

from timm_freq.adversarial.attacks import Strategy


@dataclass(frozen=True, kw_only=True)
class StrategySpace:
    """The values that the policy chooses among. Lengths are in [0, 1] pixel units."""

    eps: Sequence[float]
    step_size: Sequence[float]
    steps: Sequence[int]

    @property
    def sizes(self) -> list[int]:
        return [len(self.eps), len(self.step_size), len(self.steps)]


class StrategyPolicy(nn.Module):
    """Draw strategies, and learn from their rewards with REINFORCE.

    Args:
        space: The choices.
        network: Maps pixels to `sum(space.sizes)` logits, a group for each choice. None draws uniformly: the control.
        lr: The network's SGD learning rate.
    """

    baseline: Tensor

    def __init__(self, space: StrategySpace, network: nn.Module | None, lr: float = 1e-4) -> None:
        super().__init__()
        self.space, self.network, self.lr = space, network, lr
        self.register_buffer("baseline", torch.tensor(torch.nan))

    def forward(self, images: Tensor) -> tuple[Strategy, Tensor]:
        """An independent draw for each image, and its log-probability."""
        sizes = self.space.sizes
        logits = images.new_zeros(len(images), sum(sizes)) if self.network is None else self.network(images)
        heads = [Categorical(logits=group) for group in logits.float().split(sizes, dim=1)]
        draws = [head.sample() for head in heads]
        log_probability = torch.stack([head.log_prob(draw) for head, draw in zip(heads, draws, strict=True)]).sum(0)
        choices = (self.space.eps, self.space.step_size, self.space.steps)
        chosen = (torch.tensor(values, device=images.device)[draw] for values, draw in zip(choices, draws, strict=True))
        return Strategy(*chosen), log_probability

    def reinforce(self, log_probability: Tensor, reward: float) -> None:
        """Make the draws likelier if `reward` beats the running mean of earlier ones, and rarer if not.

        Rewards are never negative, so without that baseline every draw would be reinforced.
        """
        advantage = 0.0 if self.baseline.isnan() else reward - self.baseline.item()
        self.baseline.fill_(reward - 0.9 * advantage)
        (-advantage * log_probability.mean()).backward()
        nn.utils.clip_grad_norm_(self.parameters(), 1.0)
        torch.optim.SGD(self.parameters(), self.lr).step()  # Plain SGD has no state to keep.
        self.zero_grad()
