"""The training loop."""

import logging
import textwrap
import time
from dataclasses import asdict, replace
from pathlib import Path

import torch
from torch import Tensor
from tqdm import tqdm

from timm_freq.adversarial import PGD, PixelModel, eval_mode
from timm_freq.errors import InputError
from timm_freq.files import write_text
from timm_freq.layers import scheduled_cutoff
from timm_freq.training.config import TrainConfig
from timm_freq.training.feed import Feed
from timm_freq.training.frozen import classifier_of
from timm_freq.training.progress import Progress
from timm_freq.training.recipe import dump_config
from timm_freq.training.reporting import Tracker, tracking
from timm_freq.training.run_folder import BEST, LAST, load_checkpoint, save_checkpoint, write_summary
from timm_freq.training.signals import Interrupted, deferred_signals
from timm_freq.training.updater import Updater

logger = logging.getLogger(__name__)


class Trainer:
    """Train `model`, score it on the held-out images after each epoch, and keep the last and the best state."""

    def __init__(
        self, config: TrainConfig, model: PixelModel, feed: Feed, folder: Path, *, started_from: str | None
    ) -> None:
        self.config, self.model, self.feed, self.folder, self.world = config, model, feed, folder, feed.world
        self.started_from = started_from
        self.cutoff_schedule = not config.starts_trained if config.cutoff_schedule is None else config.cutoff_schedule
        self.updater = Updater(config, model, feed.steps_per_epoch, self.world)
        self.progress = Progress()
        self._data = feed.train_set.fingerprint() + feed.held_out.fingerprint()
        self._hide_bars = None if self.world.primary else True  # None hides them where there is no terminal.
        self._signals: list[int] = []
        self._saved_at = time.monotonic()

    def fit(self, *, resuming: bool) -> None:
        """Run to the last epoch, or to `stop_epoch`."""
        config, feed = self.config, self.feed
        if resuming:
            self._restore()
        feed.prepare()  # It may run the model, so the weights come first.
        with deferred_signals() as self._signals:
            if not resuming:
                self._save(LAST)
            if self.world.primary:
                recipe = replace(config, experiment="", resume="", stop_epoch=None)  # By itself it starts a new run.
                write_text(self.folder / "args.yaml", dump_config(recipe))
            logger.info(
                f"Training {config.model} in {self.folder} on {self.world.size} x {self.world.device.type}, from step "
                f"{self.progress.step} of {feed.steps_per_epoch * config.epochs}: {len(feed.train_set)} images in "
                f"{len(feed.train_set.label_names)} classes, {len(feed.held_out)} held out; batch {config.batch_size}, "
                f"lr {config.lr:g}; attack {config.attack}, {config.threat} at {feed.input_size[1]} px"
            )
            logger.info(f"Classes: {textwrap.shorten(', '.join(feed.train_set.label_names), 200, placeholder=' ...')}")
            with tracking(config, self.folder, enabled=self.world.primary) as tracker:
                for epoch in range(len(self.progress.history), min(config.epochs, config.stop_epoch or config.epochs)):
                    self._train_epoch(epoch)
                    self._finish_epoch(epoch, *self._validate(epoch), tracker)

    def _train_epoch(self, epoch: int) -> None:
        config, progress, steps = self.config, self.progress, self.feed.steps_per_epoch
        done = progress.step - epoch * steps
        if done == steps:
            return
        self.model.train()
        title = f"Epoch {epoch + 1}/{config.epochs}"
        with tqdm(desc=title, total=steps, initial=done, leave=False, disable=self._hide_bars) as bar:
            started = time.monotonic()
            for count, batches in enumerate(self.feed.training(progress.step), done + 1):
                self._train_step(epoch, batches)
                progress.seconds += time.monotonic() - started
                loss = f"{progress.sums['loss'] / count:.3f}"
                bar.set_postfix(loss=loss, refresh=False)
                bar.update()
                if bar.disable and count % config.log_interval == 0:
                    logger.info(f"{title}, step {count}/{steps}: loss {loss}")
                self._save_if_due()
                started = time.monotonic()

    def _train_step(self, epoch: int, batches: list[tuple[Tensor, Tensor]]) -> None:
        with scheduled_cutoff(self.model, (epoch + 1) / self.config.epochs if self.cutoff_schedule else 1.0):
            self.progress.add_step(self.updater.update(batches, self.progress.step))

    @torch.no_grad()
    def _validate(self, epoch: int) -> tuple[float, float | None]:
        """Clean and PGD-10 accuracy on the held-out images, in per cent, at the size this epoch trained on."""
        config, scored = self.config, self.updater.scored_model
        model = classifier_of(scored) if config.head_only else scored
        attack = PGD(threat=config.threat) if config.validates_under_attack else None
        clean = robust = 0
        with eval_mode(model):
            for batch in tqdm(self.feed.validation(epoch), "Held out", leave=False, disable=self._hide_bars):
                if batch and (correct := model(batch[0]).argmax(1) == batch[1]).any():
                    images, labels = (tensor[correct] for tensor in batch)
                    clean += len(labels)
                    if attack:
                        robust += int((model(attack.until_fooled(model, images, labels)).argmax(1) == labels).sum())
                self._save_if_due()
        all_clean, all_robust = (100 * count / len(self.feed.held_out) for count in self.world.sum([clean, robust]))
        return all_clean, all_robust if attack else None

    def _finish_epoch(self, epoch: int, clean: float, robust: float | None, tracker: Tracker) -> None:
        config, progress, feed = self.config, self.progress, self.feed
        speed = feed.steps_per_epoch * feed.images_per_step / progress.seconds
        size = feed.image_size(epoch)[0]
        row = progress.add_epoch(feed.steps_per_epoch, img_size=size, clean=clean, robust=robust, lr=self.updater.lr)
        adversarial = config.attack != "none"
        first_full = max(len(config.epoch_sizes), int(config.eps_warmup_epochs))  # To end at full size and budget.
        ranking = progress.ranking(config.metric, feed.majority_share, first_full=first_full, adversarial=adversarial)
        if ranking[0] == epoch:
            self._save(BEST)
        if epoch in ranking[: config.checkpoint_hist]:
            self._save(f"checkpoint-{epoch}.pth.tar")
        if epoch + 1 in config.save_epochs:
            self._save(f"milestone-{epoch + 1}.pth.tar")
        self._save(LAST)
        if self.world.primary:
            for outranked in ranking[config.checkpoint_hist :]:
                (self.folder / f"checkpoint-{outranked}.pth.tar").unlink(missing_ok=True)
            write_summary(self.folder, progress.history)
        tracker(row)
        attacked = "" if robust is None else f"PGD-10 {robust:.1f}%, "
        logger.info(
            f"Epoch {epoch + 1}/{config.epochs}: loss {row['train_loss']:.3f}, held-out clean {clean:.1f}%, "
            f"{attacked}{speed:.0f} images/s{' (best)' if ranking[0] == epoch else ''}"
        )
        if adversarial and progress.collapsed(epoch, feed.majority_share):
            logger.warning(
                f"Warning: PGD accuracy has collapsed, as in catastrophic overfitting. Epoch {ranking[0] + 1} stays "
                "the best. A new run with more attack noise or more attack steps avoids it."
            )

    def _save_if_due(self) -> None:
        """Every rank stops at the same step, whichever of them got the signal."""
        waited = time.monotonic() - self._saved_at
        signal_number, waited = self.world.max([self._signals[0] if self._signals else 0, waited])
        if signal_number or waited >= 60 * self.config.save_minutes:
            self._save(LAST)
        if signal_number:
            self.world.wait()  # torchrun kills the other ranks as soon as one exits.
            command = f"-c {self.folder / 'args.yaml'} --resume {self.folder / LAST}"
            raise Interrupted(f"saved at step {self.progress.step}; continue with {command}", int(signal_number))

    def _save(self, name: str) -> None:
        if self.world.primary:
            state = {
                "arch": self.config.model,
                "started_from": self.started_from,
                "epoch": len(self.progress.history) - 1,
                "progress": asdict(self.progress),
                "world_size": self.world.size,
                "data_sha256": self._data,
            }
            save_checkpoint(self.folder / name, self.config, state | self.updater.state_dict())
        self._saved_at = time.monotonic()

    def _restore(self) -> None:
        path = self.folder / LAST
        checkpoint = load_checkpoint(path, self.config)
        if checkpoint["world_size"] != self.world.size:
            raise InputError(
                f"cannot resume {path}: it ran in {checkpoint['world_size']} processes, not {self.world.size}"
            )
        if checkpoint["data_sha256"] != self._data:
            raise InputError(f"cannot resume {path}: the images or their classes have changed since it was saved")
        self.updater.load_state_dict(checkpoint)
        self.progress = Progress(**checkpoint["progress"])
        self.started_from = checkpoint["started_from"]
        if self.progress.history and self.world.primary:
            write_summary(self.folder, self.progress.history)
