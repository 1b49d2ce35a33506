"""The timm task that turns a batch of pixels into an adversarial training loss."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from timm.task import ClassificationTask
from torch import Tensor, nn

from timm_freq.adversarial import NFGSM, Attack, Objective, PixelModel, eval_mode, perturb_weights
from timm_freq.training.las import LAS


class AdversarialTask(ClassificationTask):
    """A method as three independent choices: who makes the examples, what is minimised, and AWP's `awp_gamma`.

    The trainable module is the bare timm model, so checkpoints and weight averages hold timm's own keys.
    With AWP, `forward` leaves the weights perturbed: call `restore_weights` after the backward pass.
    """

    def __init__(
        self,
        pixel_model: PixelModel,
        attack: Attack | LAS | None,
        objective: Objective,
        *,
        awp_gamma: float = 0.0,
        awp_warmup_steps: int = 0,
    ) -> None:
        super().__init__(pixel_model.model, objective, device=pixel_model.mean.device, verbose=False)
        self.pixel_model, self.attack, self.objective = pixel_model, attack, objective
        self.awp_gamma, self.awp_warmup_steps = awp_gamma, awp_warmup_steps
        self._restore: Callable[[], None] | None = None

    def forward(self, input: Tensor, target: Tensor, step: int = 0) -> dict[str, Tensor]:
        """Map pixels in [0, 1] and labels to the `loss`, the attacked images' logits (`output`) and LAS's means."""
        if self._restore:
            raise RuntimeError("the weights are still perturbed: call restore_weights() after each backward pass")
        adversarial, logs = self._examples(input, target, step)
        loss_and_logits = partial(self.objective, self.pixel_model, input, adversarial, target)
        if self.awp_gamma and step >= self.awp_warmup_steps:
            self._restore = perturb_weights(self.pixel_model, lambda: loss_and_logits()[0], self.awp_gamma)
        loss, output = loss_and_logits()
        return {"loss": loss, "output": output, **logs}

    def restore_weights(self) -> None:
        if self._restore:
            self._restore()
        self._restore = None

    def get_task_state(self, module: nn.Module | None = None, ema: bool = False) -> dict[str, Any]:
        return {"las_policy": self.attack.policy.state_dict()} if isinstance(self.attack, LAS) and not ema else {}

    def load_task_state(
        self, state: dict[str, Any] | None, strict: bool = True, module: nn.Module | None = None, ema: bool = False
    ) -> None:
        if state and isinstance(self.attack, LAS):
            self.attack.policy.load_state_dict(state["las_policy"], strict=strict)

    def _examples(self, images: Tensor, labels: Tensor, step: int) -> tuple[Tensor, dict[str, Tensor]]:
        model, attack = self.pixel_model, self.attack
        if attack is None:
            return images, {}
        if isinstance(attack, LAS):
            if attack.policy.network is not None and step % attack.interval == 0:
                attack.update_policy(model, images, labels)
            strategy = attack.draw(images)
            logs = {f"las_{name}": values.float().mean() for name, values in strategy._asdict().items()}
            return attack.examples(model, images, labels, strategy), logs
        # Each attack keeps its authors' mode: batch statistics for N-FGSM, running ones for the others.
        with nullcontext() if isinstance(attack, NFGSM) else eval_mode(model):
            return attack(model, images, self.objective.attack_targets(model, images, labels)), {}
