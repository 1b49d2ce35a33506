"""A labelled set of images in memory, served as batches of [0, 1] pixels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor
from torch.utils.data import BatchSampler, DataLoader, Dataset

from timm_freq.errors import InputError


@dataclass(frozen=True, kw_only=True)
class ImageSet(Dataset[tuple[Tensor, Tensor]]):
    """`images` is uint8 (N, C, H, W), and `labels` (N,) indexes `label_names`."""

    images: Tensor
    labels: Tensor
    label_names: tuple[str, ...]

    def __len__(self) -> int:
        return len(self.labels)

    def select(self, indices: Tensor) -> "ImageSet":
        return replace(self, images=self.images[indices], labels=self.labels[indices])

    def __getitem__(self, indices: Tensor | list[int]) -> tuple[Tensor, Tensor]:
        """A batch of pixels and its labels."""
        return self.images[indices].float() / 255, self.labels[indices]

    def batches(self, batch_size: int) -> DataLoader[tuple[Tensor, Tensor]]:
        """The images in order."""
        sampler = BatchSampler(range(len(self)), batch_size, drop_last=False)
        # With its own generator, a loader draws nothing from the global one.
        return DataLoader(self, batch_size=None, sampler=sampler, generator=torch.Generator())

    def relabel(self, label_names: Sequence[str]) -> "ImageSet":
        """Number the classes as `label_names` does."""
        if unknown := [name for name in self.label_names if name not in label_names]:
            raise InputError(f"the model lacks these classes of the data: {', '.join(unknown)}")
        new_index = torch.tensor([label_names.index(name) for name in self.label_names])
        return replace(self, labels=new_index[self.labels], label_names=tuple(label_names))


def stratified_order(labels: Tensor, seed: int) -> Tensor:
    """A seeded permutation in which every prefix holds the classes in nearly their overall proportions."""
    generator = torch.Generator().manual_seed(seed)
    position = torch.empty(len(labels), dtype=torch.float64)
    for label in labels.unique():
        (members,) = torch.where(labels == label)
        offset = torch.rand((), generator=generator, dtype=torch.float64)
        position[members] = (torch.randperm(len(members), generator=generator) + offset) / len(members)
    return position.argsort()
