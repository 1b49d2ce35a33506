"""The timm task that turns a batch of pixels into an adversarial training loss."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from timm.task import ClassificationTask
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from timm_freq.adversarial import NFGSM, Attack, Objective, PixelModel, fast_convolutions, folded, perturb_weights
from timm_freq.training.las import LAS


class _Loss(nn.Module):
    """An objective's passes as one call. DDP wraps this, so that it sees none of the attack's or AWP's passes."""

    def __init__(self, model: nn.Module, objective: Objective) -> None:
        super().__init__()
        self.model, self.objective = model, objective

    def forward(self, clean: Tensor, adversarial: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        return self.objective(self.model, clean, adversarial, labels)


def _weakened(attack: Any, share: float) -> Attack:
    threat = replace(attack.threat, eps=share * attack.threat.eps)
    weaker: Attack = replace(attack, threat=threat, step_size=attack.step_size and share * attack.step_size)
    return weaker


class AdversarialTask(ClassificationTask):
    """A method as three independent choices: who makes the examples, what is minimised, and AWP's `awp_gamma`.

    The trainable module is the bare timm model, so checkpoints and weight averages hold timm's own keys.
    The budget of FGSM, N-FGSM or PGD rises in equal parts over the first `eps_warmup_steps`.
    With LAS, call `update_policy` once before each step. With AWP, `forward` leaves the weights perturbed: call
    `restore_weights` after the backward pass. With `head`, a part of the model, only that runs, on its own input.
    """

    def __init__(
        self,
        pixel_model: PixelModel,
        attack: Attack | LAS | None,
        objective: Objective,
        *,
        eps_warmup_steps: int = 0,
        awp_gamma: float = 0.0,
        awp_warmup_steps: int = 0,
        head: nn.Module | None = None,
    ) -> None:
        super().__init__(pixel_model.model, objective, device=pixel_model.mean.device, verbose=False)
        self.pixel_model, self.attack, self.objective = pixel_model, attack, objective
        self.eps_warmup_steps, self.awp_gamma, self.awp_warmup_steps = eps_warmup_steps, awp_gamma, awp_warmup_steps
        self._loss: nn.Module = _Loss(pixel_model if head is None else head, objective)
        self._restore: Callable[[], None] | None = None

    def prepare_distributed(self, device_ids: list[Any] | None = None, **ddp_kwargs: Any) -> "AdversarialTask":
        self._loss = DistributedDataParallel(self._loss, device_ids, broadcast_buffers=False, **ddp_kwargs)
        return self

    def no_sync(self) -> AbstractContextManager[None]:
        return self._loss.no_sync() if isinstance(self._loss, DistributedDataParallel) else nullcontext()

    def update_policy(
        self, images: Tensor, labels: Tensor, step: int, average: Callable[[Sequence[Tensor]], None] | None = None
    ) -> None:
        """Reward LAS's policy, if that is due. `average` then takes the mean of the ranks' policies."""
        attack = self.attack
        if isinstance(attack, LAS) and attack.policy.network is not None and step % attack.interval == 0:
            attack.update_policy(self.pixel_model, images, labels)
            if average:
                average([tensor for tensor in attack.policy.state_dict().values() if tensor.is_floating_point()])

    def forward(self, input: Tensor, target: Tensor, step: int = 0) -> dict[str, Tensor]:
        """Map pixels in [0, 1] and labels to the `loss`, the attacked images' logits (`output`) and LAS's means."""
        if self._restore:
            raise RuntimeError("the weights are still perturbed: call restore_weights() after each backward pass")
        adversarial, logs = self._examples(input, target, step)
        if self.awp_gamma and step >= self.awp_warmup_steps:
            loss_and_logits = partial(self.objective, self.pixel_model, input, adversarial, target)
            with fast_convolutions(self.pixel_model):
                self._restore = perturb_weights(self.pixel_model, loss_and_logits, self.awp_gamma)
        with fast_convolutions(self.pixel_model):
            loss, output = self._loss(input, adversarial, target)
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
            strategy = attack.draw(images)
            logs = {f"las_{name}": values.float().mean() for name, values in strategy._asdict().items()}
            return attack.examples(model, images, labels, strategy), logs
        if step + 1 < self.eps_warmup_steps:
            attack = _weakened(attack, (step + 1) / self.eps_warmup_steps)
        # Each attack keeps its authors' mode: batch statistics for N-FGSM, running ones for the others.
        with fast_convolutions(model, frozen=True) if isinstance(attack, NFGSM) else folded(model, images):
            return attack(model, images, self.objective.attack_targets(model, images, labels)), {}
