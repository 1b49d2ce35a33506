"""A labelled set of images, served as batches of [0, 1] pixels."""

import hashlib
import os
import statistics
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace

import torch
from PIL import Image
from timm.utils import random_seed
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from timm_freq.data.sources import Decoded, Encoded
from timm_freq.errors import InputError

Transform = Callable[[Image.Image], Tensor]
Batch = tuple[Tensor, Tensor]
Request = tuple[Tensor, int | None]  # A batch's positions, and the seed of its random transforms.


@dataclass(frozen=True, kw_only=True)
class ImageSet(Dataset[Batch]):
    """The images of `source` at `indices`, with `labels` that index `label_names`.

    `transform` maps an image to uint8 (C, H, W); only images in memory can do without. `checked` fills in `digests`,
    which identify files by content, and `side`, the median of the images' shorter sides.
    """

    source: Decoded | Encoded
    indices: Tensor
    labels: Tensor
    label_names: tuple[str, ...]
    transform: Transform | None = None
    digests: Tensor | None = None
    side: int = 0

    @classmethod
    def whole(cls, source: Decoded | Encoded, labels: Sequence[int], label_names: Sequence[str]) -> "ImageSet":
        numbers = torch.tensor(labels, dtype=torch.int64)
        return cls(source=source, indices=torch.arange(len(labels)), labels=numbers, label_names=tuple(label_names))

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def stored_shape(self) -> tuple[int, ...] | None:
        """The (C, H, W) of images in memory. Files have none."""
        return tuple(self.source.pixels.shape[1:]) if isinstance(self.source, Decoded) else None

    def select(self, positions: Tensor) -> "ImageSet":
        digests = None if self.digests is None else self.digests[positions]
        return replace(self, indices=self.indices[positions], labels=self.labels[positions], digests=digests)

    def among(self, digests: Tensor) -> Tensor:
        """Which images are files with one of `digests`."""
        return torch.zeros(len(self), dtype=torch.bool) if self.digests is None else torch.isin(self.digests, digests)

    def relabel(self, label_names: Sequence[str], owner: str = "the model") -> "ImageSet":
        """Number the classes as `label_names` does."""
        numbers = {name: number for number, name in enumerate(label_names)}
        present = [self.label_names[label] for label in self.labels.unique().tolist()]
        if unknown := [name for name in present if name not in numbers]:
            raise InputError(f"{owner} lacks these classes of the data: {', '.join(unknown)}")
        new_label = torch.tensor([numbers.get(name, -1) for name in self.label_names])
        return replace(self, labels=new_label[self.labels], label_names=tuple(label_names))

    def checked(self) -> "ImageSet":
        """Decode every file once, and refuse the set with a list of those that cannot be read."""
        if isinstance(self.source, Decoded):
            return self
        found: list[tuple[int, int] | str] = []
        with (
            ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as pool,
            tqdm(desc="Checking images", total=len(self), leave=False, disable=None) as bar,
        ):
            for chunk in self.indices.split(256):
                found += pool.map(self.source.inspect, chunk.tolist())
                bar.update(len(chunk))
        if faults := [fault for fault in found if isinstance(fault, str)]:
            raise InputError(
                f"{len(faults)} of {len(self)} images are unusable; fix or remove them: {'; '.join(faults)}"
            )
        digests, sides = zip(*(facts for facts in found if isinstance(facts, tuple)), strict=True)
        return replace(self, digests=torch.tensor(digests), side=statistics.median_low(sides))

    def fingerprint(self) -> str:
        """A hash of the images, their order and their labels."""
        images = self.indices if self.digests is None else self.digests
        return hashlib.sha256(
            torch.cat([images, self.labels]).numpy().tobytes() + ascii(self.label_names).encode()
        ).hexdigest()

    def __getitem__(self, request: Request) -> Batch:
        positions, seed = request
        indices = self.indices[positions]
        if self.transform is None:
            assert isinstance(self.source, Decoded), "files need a transform"
            pixels = self.source.pixels[indices]
        else:
            if seed is not None:
                random_seed(seed)  # timm's transforms draw from Python, NumPy and torch.
            pixels = torch.stack([self.transform(self.source.read(index)) for index in indices.tolist()])
        return pixels.float() / 255, self.labels[positions]

    def batches(self, batch_size: int, workers: int = 0) -> DataLoader[Batch]:
        """The images in order."""
        return self.loader([(positions, None) for positions in torch.arange(len(self)).split(batch_size)], workers)

    def loader(self, requests: Sequence[Request], workers: int = 0) -> DataLoader[Batch]:
        return DataLoader(
            self,
            batch_size=None,
            sampler=requests,
            num_workers=workers if self.transform else 0,
            worker_init_fn=_leave_process_group,
            generator=torch.Generator(),  # With its own, a loader draws nothing from the global one.
        )


def _leave_process_group(_worker: int) -> None:
    """A signal to the whole group would kill the workers, and with them the run, before it could save."""
    if os.name == "posix":
        os.setpgrp()


def stratified_order(labels: Tensor, seed: int) -> Tensor:
    """A seeded permutation in which every prefix holds the classes in nearly their overall proportions."""
    generator = torch.Generator().manual_seed(seed)
    position = torch.empty(len(labels), dtype=torch.float64)
    for label in labels.unique():
        (members,) = torch.where(labels == label)
        offset = torch.rand((), generator=generator, dtype=torch.float64)
        position[members] = (torch.randperm(len(members), generator=generator) + offset) / len(members)
    return position.argsort()
