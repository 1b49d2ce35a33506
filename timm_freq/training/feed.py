"""The batches of a run. Each follows from the seed and its place alone, whatever the number of workers."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from timm.data import Mixup
from torch import Tensor

from timm_freq.data import ImageSet, crop_and_flip, pixel_transform, resize
from timm_freq.data.image_set import Request
from timm_freq.errors import InputError
from timm_freq.seeding import derive_seed
from timm_freq.training.config import TrainConfig
from timm_freq.training.world import World

# Every draw is seeded by the run's seed, one of these and its place, so a checkpoint needs no random state.
_ORDER, _STEP, _VALIDATION, _TRANSFORM = range(4)


class Feed:
    """This rank's share of the training and held-out images. `config` has its defaults filled in."""

    def __init__(
        self, config: TrainConfig, train_set: ImageSet, held_out: ImageSet, data_config: dict[str, Any], world: World
    ) -> None:
        assert config.batch_size and config.validation_batch_size
        self.config, self.world, self.input_size = config, world, tuple(data_config["input_size"])
        self.batch_size, self.validation_batch_size = config.batch_size, config.validation_batch_size
        self.images_per_step = config.batch_size * config.grad_accum_steps * world.size
        self.steps_per_epoch = len(train_set) // self.images_per_step
        if self.steps_per_epoch == 0:
            raise InputError(f"a step takes {self.images_per_step} images, but there are {len(train_set)}; lower -b")
        if (config.crop_padding or 0) >= min(self.input_size[1:]):
            raise InputError(f"crop_padding must be below the image's size; got {config.crop_padding}")
        self.workers = (0 if world.device.type == "cpu" else 4) if config.workers is None else config.workers

        as_stored = train_set.stored_shape == self.input_size and data_config["crop_pct"] == 1
        augmentation: dict[str, Any] = {"scale": config.scale, "aa": config.aa, "color_jitter": config.color_jitter}
        if not as_stored or any(augmentation.values()):
            train_set = replace(train_set, transform=pixel_transform(data_config, **augmentation))
        self.train_set = train_set
        self.held_out = held_out if as_stored else replace(held_out, transform=pixel_transform(data_config))
        self.majority_share = 100 * int(held_out.labels.bincount().max()) / len(held_out)
        self.mixup = None
        if config.mixup or config.cutmix:
            if config.batch_size % 2:
                raise InputError(
                    f"Mixup and CutMix pair images, so the batch size must be even; got {config.batch_size}"
                )
            classes = len(train_set.label_names)
            self.mixup = Mixup(config.mixup, config.cutmix, label_smoothing=0, num_classes=classes)  # The loss smooths.

    def prepare(self) -> None:
        """Do any long work that the batches need. It is called once the run has its folder."""

    def image_size(self, epoch: int) -> tuple[int, int]:
        sizes = self.config.epoch_sizes
        return (sizes[epoch], sizes[epoch]) if epoch < len(sizes) else (self.input_size[1], self.input_size[2])

    def training(self, first_step: int) -> Iterator[list[tuple[Tensor, Tensor]]]:
        """The batches of each step from `first_step` to its epoch's end, with the generators seeded for that step."""
        config, world = self.config, self.world
        epoch, done = divmod(first_step, self.steps_per_epoch)
        generator = torch.Generator().manual_seed(derive_seed(config.seed, _ORDER, epoch))
        order = torch.randperm(len(self.train_set), generator=generator).split(self.images_per_step)
        requests: list[Request] = [
            (positions.chunk(world.size)[world.rank], derive_seed(config.seed, _TRANSFORM, step, world.rank))
            for step, positions in enumerate(order[done : self.steps_per_epoch], first_step)
        ]
        for step, (images, labels) in enumerate(self._load(self.train_set, requests), first_step):
            seed = derive_seed(config.seed, _STEP, step, world.rank)
            torch.manual_seed(seed)
            np.random.seed(seed)  # Mixup draws from NumPy.
            parts = (tensor.to(world.device).split(self.batch_size) for tensor in (images, labels))
            yield [self._augmented(pixels, targets, epoch) for pixels, targets in zip(*parts, strict=True)]

    def validation(self, epoch: int) -> Iterator[tuple[Tensor, Tensor] | None]:
        """Seeded held-out batches, dealt round the ranks. A rank that sits out the last round gets None."""
        world = self.world
        batches = list(enumerate(torch.arange(len(self.held_out)).split(self.validation_batch_size)))
        own = batches[world.rank :: world.size]
        loader = self._load(self.held_out, [(positions, None) for _, positions in own])
        for (index, _), (images, labels) in zip(own, loader, strict=True):
            torch.manual_seed(derive_seed(self.config.seed, _VALIDATION, index))
            yield self._resized(images.to(world.device), epoch), labels.to(world.device)
        if len(own) < len(batches[:: world.size]):
            yield None

    def _load(self, images: ImageSet, requests: list[Request]) -> Iterator[tuple[Tensor, Tensor]]:
        return iter(images.loader(requests, self.workers))

    def _resized(self, images: Tensor, epoch: int) -> Tensor:
        return resize(images, self.image_size(epoch))

    def _augmented(self, images: Tensor, labels: Tensor, epoch: int) -> tuple[Tensor, Tensor]:
        images = crop_and_flip(images, padding=self.config.crop_padding or 0, hflip=self.config.hflip)
        if self.mixup:
            images, labels = self.mixup(images, labels)
            images = images.clamp(0, 1)  # A blend of two whites can round above 1.
        return self._resized(images, epoch), labels
