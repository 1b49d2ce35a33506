"""CIFAR-10 and CIFAR-100, split into the images that models train on, the 1,000 they hold out, and the test set."""

from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from urllib.error import URLError

import numpy as np
import torch
from torch import Tensor
from torchvision.datasets import CIFAR10, CIFAR100

from timm_freq.data.image_set import ImageSet
from timm_freq.data.sources import Decoded
from timm_freq.errors import InputError

READERS = {"torch/cifar10": CIFAR10, "torch/cifar100": CIFAR100}


def held_out_indices() -> Tensor:
    """The indices of the `val` split in the 50,000 training images."""
    lines = files("timm_freq.data").joinpath("cifar10_held_out.txt").read_text(encoding="utf-8").splitlines()
    return torch.tensor([int(index) for line in lines if not line.startswith("#") for index in line.split()])


@dataclass(frozen=True)
class Cifar:
    name: str
    root: Path
    download: bool = False

    def splits(self) -> list[str]:
        return ["train", "val", "test"]

    def load(self, split: str) -> ImageSet:
        """Read `train` (49,000 images), `val` (the other 1,000 training images) or `test` (10,000)."""
        if split not in self.splits():
            raise InputError(f"the split must be one of {', '.join(self.splits())}; got {split!r}")
        reader = READERS[self.name]
        root = self.root.parent if self.root.name == reader.base_folder else self.root
        advice = f"add --dataset-download to fetch {self.name}"
        if not self.download and not root.is_dir():
            raise InputError(f"the data folder {self.root} does not exist; {advice} into it")
        try:
            source = reader(root, train=split != "test", download=self.download)
        except (RuntimeError, URLError) as error:
            if self.download:
                raise InputError(f"cannot download {self.name} into {root}: {error}") from None
            raise InputError(f"{root / reader.base_folder} is missing or damaged; {advice}") from None
        pixels = torch.from_numpy(np.ascontiguousarray(source.data.transpose(0, 3, 1, 2)))
        images = ImageSet.whole(Decoded(pixels), source.targets, source.classes)
        if split == "test":
            return images
        held_out = torch.isin(images.indices, held_out_indices())
        return images.select(held_out if split == "val" else ~held_out)
