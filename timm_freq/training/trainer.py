"""The training loop."""

import logging
import math
import time
from dataclasses import asdict, replace
from pathlib import Path

import torch
from timm.optim import create_optimizer_v2
from timm.scheduler import create_scheduler_v2
from torch import Tensor, nn
from tqdm import tqdm

from timm_freq.adversarial import PGD, PixelModel, eval_mode
from timm_freq.data import ImageSet, crop_and_flip, resize
from timm_freq.errors import InputError
from timm_freq.files import write_text
from timm_freq.layers import scheduled_cutoff
from timm_freq.seeding import derive_seed
from timm_freq.training.config import TrainConfig
from timm_freq.training.method import create_task
from timm_freq.training.progress import Progress
from timm_freq.training.recipe import dump_config
from timm_freq.training.run_folder import BEST, LAST, load_checkpoint, save_checkpoint, write_summary
from timm_freq.training.signals import Interrupted, deferred_signals

logger = logging.getLogger(__name__)

# Every draw is seeded by the run's seed, one of these and the epoch or step, so a checkpoint needs no random state.
_ORDER, _STEP, _VALIDATION = range(3)


class Trainer:
    """Train `model` on `train_set`, score it on `held_out` after each epoch, and keep the last and the best state."""

    def __init__(
        self,
        config: TrainConfig,
        model: PixelModel,
        train_set: ImageSet,
        held_out: ImageSet,
        folder: Path,
        *,
        started_from: str | None,
    ) -> None:
        self.config, self.train_set, self.held_out, self.folder = config, train_set, held_out, folder
        self.started_from = started_from
        self.cutoff_schedule = started_from is None if config.cutoff_schedule is None else config.cutoff_schedule
        self.steps_per_epoch = len(train_set) // config.batch_size
        if self.steps_per_epoch == 0:
            raise InputError(f"batch_size is {config.batch_size}, but there are {len(train_set)} training images")
        self.task = create_task(
            config, model, self.steps_per_epoch, lambda copy: self._create_optimizer(copy, self._lr)
        )
        self.scored_model = model
        if config.model_ema:
            ema = self.task.setup_ema(decay=config.model_ema_decay, use_warmup=True, warmup_power=3 / 4)
            self.scored_model = model.around(ema.get_submodule("module"))
        try:
            self.optimizer = self._create_optimizer(model.model, config.lr)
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
                updates_per_epoch=self.steps_per_epoch,
            )
        except (ValueError, TypeError, AssertionError, ImportError) as error:
            raise InputError(f"cannot set up --opt {config.opt} with --sched {config.sched}: {error}") from None
        if getattr(self.optimizer, "is_second_order", False):
            raise InputError(f"--opt {config.opt} needs second derivatives, which this loop does not keep")
        self.progress = Progress()
        self._signals: list[int] = []
        self._saved_at = time.monotonic()

    def fit(self) -> None:
        """Run to the last epoch, or to `stop_epoch`, continuing from the folder's checkpoint if there is one."""
        config = self.config
        with deferred_signals() as self._signals:
            if (self.folder / LAST).exists():
                self._restore()
            else:
                self._save(LAST)
            recipe = replace(config, experiment="", resume="", stop_epoch=None)  # By itself it starts a new run.
            write_text(self.folder / "args.yaml", dump_config(recipe))
            logger.info(
                f"Training {config.model} in {self.folder} on {self.task.device}, from step {self.progress.step} of "
                f"{self.steps_per_epoch * config.epochs}: {len(self.train_set)} images, {len(self.held_out)} held out; "
                f"attack {config.attack}, {config.threat}"
            )
            for epoch in range(len(self.progress.history), min(config.epochs, config.stop_epoch or config.epochs)):
                self._train_epoch(epoch)
                self._finish_epoch(epoch, *self._validate(epoch))

    def _train_epoch(self, epoch: int) -> None:
        config, progress = self.config, self.progress
        generator = torch.Generator().manual_seed(derive_seed(config.seed, _ORDER, epoch))
        batches = torch.randperm(len(self.train_set), generator=generator).split(config.batch_size)
        done = progress.step - epoch * self.steps_per_epoch
        self.task.pixel_model.train()
        title = f"Epoch {epoch + 1}/{config.epochs}"
        with tqdm(desc=title, total=self.steps_per_epoch, initial=done, leave=False, disable=None) as bar:
            for count, indices in enumerate(batches[done : self.steps_per_epoch], done + 1):
                started = time.monotonic()
                self._train_step(epoch, indices)
                progress.seconds += time.monotonic() - started
                bar.set_postfix(loss=f"{progress.sums['loss'] / count:.3f}", refresh=False)
                bar.update()
                self._save_if_due()

    def _train_step(self, epoch: int, indices: Tensor) -> None:
        config, progress, task = self.config, self.progress, self.task
        torch.manual_seed(derive_seed(config.seed, _STEP, progress.step))
        images, labels = (tensor.to(task.device) for tensor in self.train_set[indices])
        images = crop_and_flip(images, padding=config.crop_padding, hflip=config.hflip)
        self.scheduler.step_update(progress.step)
        with scheduled_cutoff(task.pixel_model, (epoch + 1) / config.epochs if self.cutoff_schedule else 1.0):
            result = task(resize(images, self._image_size(epoch)), labels, progress.step)
            self.optimizer.zero_grad()
            result["loss"].backward()
            task.restore_weights()
        grad_norm = torch.nn.utils.clip_grad_norm_(task.get_clip_parameters(), config.clip_grad or math.inf)
        if not (result["loss"] + grad_norm).isfinite():
            raise InputError(
                f"the loss or its gradient is not finite at step {progress.step}. Start a new run with a lower --lr "
                f"or with --clip-grad; --initial-checkpoint takes the checkpoints in {self.folder}"
            )
        self.optimizer.step()
        result["top1"] = 100 * (result.pop("output").argmax(1) == labels).float().mean()
        progress.add_step({name: value.item() for name, value in result.items()})
        task.update_ema(step=progress.step)

    def _create_optimizer(self, model: nn.Module, lr: float) -> torch.optim.Optimizer:
        config = self.config
        return create_optimizer_v2(model, config.opt, lr, config.weight_decay, config.momentum, **config.opt_kwargs)

    @property
    def _lr(self) -> float:
        return float(self.optimizer.param_groups[0]["lr"])

    def _image_size(self, epoch: int) -> tuple[int, int]:
        sizes = self.config.epoch_sizes
        height, width = self.train_set.images.shape[2:]
        return (sizes[epoch], sizes[epoch]) if epoch < len(sizes) else (height, width)

    @torch.no_grad()
    def _validate(self, epoch: int) -> tuple[float, float]:
        """Clean and PGD-10 accuracy on the held-out images, in per cent, at the size this epoch trained on."""
        torch.manual_seed(derive_seed(self.config.seed, _VALIDATION))
        model, attack, batch_size = self.scored_model, PGD(threat=self.config.threat), self.config.validation_batch_size
        clean = robust = 0
        with eval_mode(model):
            for batch in tqdm(self.held_out.batches(batch_size), "PGD-10", leave=False, disable=None):
                images, labels = (tensor.to(self.task.device) for tensor in batch)
                images = resize(images, self._image_size(epoch))
                correct = model(images).argmax(1) == labels
                if correct.any():
                    adversarial = attack.until_fooled(model, images[correct], labels[correct])
                    clean += int(correct.sum())
                    robust += int((model(adversarial).argmax(1) == labels[correct]).sum())
                self._save_if_due()
        return 100 * clean / len(self.held_out), 100 * robust / len(self.held_out)

    def _finish_epoch(self, epoch: int, clean: float, robust: float) -> None:
        config, progress = self.config, self.progress
        speed = self.steps_per_epoch * config.batch_size / progress.seconds
        size = self._image_size(epoch)[0]
        row = progress.add_epoch(self.steps_per_epoch, img_size=size, clean=clean, robust=robust, lr=self._lr)
        adversarial = config.attack != "none"
        best = progress.best_epoch(config.metric, first_full_size=len(config.epoch_sizes), adversarial=adversarial)
        if best == epoch:
            self._save(BEST)
        self._save(LAST)
        write_summary(self.folder, progress.history)
        logger.info(
            f"Epoch {epoch + 1}/{config.epochs}: loss {row['train_loss']:.3f}, held-out clean {clean:.1f}%, "
            f"PGD-10 {robust:.1f}%, {speed:.0f} images/s{' (best)' if best == epoch else ''}"
        )
        if adversarial and progress.collapsed(epoch):
            logger.warning(
                f"Warning: PGD accuracy has collapsed, as in catastrophic overfitting. Epoch {best + 1} stays the "
                "best. A new run with more attack noise or more attack steps avoids it."
            )

    def _save_if_due(self) -> None:
        if self._signals:
            self._save(LAST)
            command = f"-c {self.folder / 'args.yaml'} --resume {self.folder / LAST}"
            raise Interrupted(f"saved at step {self.progress.step}; continue with {command}", self._signals[0])
        if time.monotonic() - self._saved_at >= 60 * self.config.save_minutes:
            self._save(LAST)

    def _save(self, name: str) -> None:
        state = {
            "arch": self.config.model,
            "started_from": self.started_from,
            "epoch": len(self.progress.history) - 1,
            "progress": asdict(self.progress),
            "optimizer": self.optimizer.state_dict(),
            **self.task.get_checkpoint_state(),
            **self.task.get_checkpoint_state(ema=True),
        }
        save_checkpoint(self.folder / name, self.config, state)
        self._saved_at = time.monotonic()

    def _restore(self) -> None:
        checkpoint = load_checkpoint(self.folder / LAST, self.config)
        self.task.load_checkpoint_state(checkpoint["state_dict"], checkpoint.get("task_state"))
        if self.config.model_ema:
            self.task.load_checkpoint_state(checkpoint["state_dict_ema"], ema=True)
        self.optimizer.load_state_dict(checkpoint["optimizer"])
        self.progress = Progress(**checkpoint["progress"])
        self.started_from = checkpoint["started_from"]
        if self.progress.history:
            write_summary(self.folder, self.progress.history)
