"""One update of the weights: timm's optimiser and schedule, accumulation, loss scaling and the ranks' agreement."""

import math
from contextlib import nullcontext
from typing import Any

import torch
from timm.optim import create_optimizer_v2
from timm.scheduler import create_scheduler_v2
from torch import Tensor, nn

from timm_freq.adversarial import PixelModel, hard_labels
from timm_freq.errors import InputError
from timm_freq.training.config import TrainConfig
from timm_freq.training.method import create_task
from timm_freq.training.muon import without_emulation
from timm_freq.training.world import World


class Diverged(InputError):
    """The loss or its gradient is not finite."""


class Updater:
    def __init__(self, config: TrainConfig, model: PixelModel, steps_per_epoch: int, world: World) -> None:
        self.config, self.world = config, world
        self.task = create_task(config, model, steps_per_epoch, self._fresh_optimizer)
        self.scored_model = model
        if config.model_ema:
            ema = self.task.setup_ema(decay=config.model_ema_decay, use_warmup=True, warmup_power=3 / 4)
            self.scored_model = model.around(ema.get_submodule("module"))
        if config.torchcompile:
            if config.torchcompile not in torch.compiler.list_backends(exclude_tags=()):
                raise InputError(f"--torchcompile has no backend {config.torchcompile!r}; the usual one is inductor")
            model.model.compile(backend=config.torchcompile)  # In place, so that the tensors keep their names.
        if world.size > 1:
            self.task.prepare_distributed(None if world.device.type == "cpu" else [world.device])
        self.scaler = torch.amp.GradScaler(world.device.type, enabled=model.amp_dtype == torch.float16)
        try:
            self.optimizer = self._create_optimizer(model.model)
            self.scheduler, _ = create_scheduler_v2(
                self.optimizer,
                config.sched,
                num_epochs=config.epochs,
                decay_epochs=config.decay_epochs,
                decay_milestones=list(config.decay_milestones),
                decay_rate=config.decay_rate,
                decay_fn=config.lr_decay_fn,
                min_lr=config.min_lr,
                warmup_lr=config.warmup_lr,
                warmup_epochs=config.warmup_epochs,  # type: ignore[arg-type]  # Fractions work, per step.
                step_on_epochs=False,
                updates_per_epoch=steps_per_epoch,
            )
        except (ValueError, TypeError, AssertionError, ImportError) as error:
            raise InputError(f"cannot set up --opt {config.opt} with --sched {config.sched}: {error}") from None
        if getattr(self.optimizer, "is_second_order", False):
            raise InputError(f"--opt {config.opt} needs second derivatives, which this loop does not keep")

    @property
    def lr(self) -> float:
        return max(float(group["lr"]) for group in self.optimizer.param_groups)

    def update(self, batches: list[tuple[Tensor, Tensor]], step: int) -> dict[str, float]:
        """Take step number `step`, from 0, on the mean gradient of `batches`. Return its means over all ranks."""
        task, scaler = self.task, self.scaler
        self.scheduler.step_update(step)
        self.optimizer.zero_grad()
        task.update_policy(*batches[0], step, self.world.average)
        results = []
        for count, (images, labels) in enumerate(batches, 1):
            with nullcontext() if count == len(batches) else task.no_sync():
                result = task(images, labels, step)
                scaler.scale(result["loss"] / len(batches)).backward()
            task.restore_weights()
            result["top1"] = 100 * (result.pop("output").argmax(1) == hard_labels(labels)).float().mean()
            results.append(torch.stack(list(result.values())).detach())
        totals = self.world.sum(torch.stack(results).mean(0).tolist())
        metrics = {name: total / self.world.size for name, total in zip(result, totals, strict=True)}

        scaler.unscale_(self.optimizer)
        grad_norm = nn.utils.clip_grad_norm_(task.get_clip_parameters(), self.config.clip_grad or math.inf)
        # A loss scaler expects some overflows: it skips those steps and lowers its scale.
        if not (math.isfinite(metrics["loss"]) and (grad_norm.isfinite() or scaler.is_enabled())):
            raise Diverged(
                f"the loss or its gradient is not finite at step {step}. Start a new run with a lower --lr or with "
                "--clip-grad; --initial-checkpoint takes this run's checkpoints, which hold its last good state"
            )
        scaler.step(self.optimizer)
        scaler.update()
        # Done at every step, this leaves the ranks no state of their own, so the primary's checkpoint is complete.
        self.world.average([buffer for name, buffer in task.pixel_model.named_buffers() if ".running_" in name])
        task.update_ema(step=step + 1)
        return metrics

    def state_dict(self) -> dict[str, Any]:
        state = {"optimizer": self.optimizer.state_dict(), "amp_scaler": self.scaler.state_dict()}
        return state | self.task.get_checkpoint_state() | self.task.get_checkpoint_state(ema=True)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.task.load_checkpoint_state(state["state_dict"], state.get("task_state"))
        if self.config.model_ema:
            self.task.load_checkpoint_state(state["state_dict_ema"], ema=True)
        self.optimizer.load_state_dict(state["optimizer"])
        self.scaler.load_state_dict(state["amp_scaler"])

    def _create_optimizer(self, model: nn.Module) -> torch.optim.Optimizer:
        config = self.config
        options = {"layer_decay": config.layer_decay, **config.opt_kwargs}
        optimizer = create_optimizer_v2(model, config.opt, config.lr, config.weight_decay, config.momentum, **options)
        return without_emulation(optimizer, self.world.device)

    def _fresh_optimizer(self, copy: nn.Module) -> torch.optim.Optimizer:
        """For a copy of the model, at the current learning rates."""
        optimizer = self._create_optimizer(copy)
        for group, current in zip(optimizer.param_groups, self.optimizer.param_groups, strict=True):
            group["lr"] = current["lr"]
        return optimizer
