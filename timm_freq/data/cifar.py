"""CIFAR-10, split into the images that models train on, the 1,000 they hold out, and the test set."""

from importlib.resources import files
from pathlib import Path
from urllib.error import URLError

import numpy as np
import torch
from torch import Tensor
from torchvision.datasets import CIFAR10

from timm_freq.data.image_set import ImageSet
from timm_freq.errors import InputError

SPLITS = ("train", "val", "test")


def held_out_indices() -> Tensor:
    """The indices of the `val` split in CIFAR-10's 50,000 training images."""
    lines = files("timm_freq.data").joinpath("cifar10_held_out.txt").read_text(encoding="utf-8").splitlines()
    return torch.tensor([int(index) for line in lines if not line.startswith("#") for index in line.split()])


def load_cifar10(data_dir: str | Path, split: str, *, download: bool = False) -> ImageSet:
    """Read `train` (49,000 images), `val` (the other 1,000 training images) or `test` (10,000)."""
    if split not in SPLITS:
        raise InputError(f"the split must be one of {', '.join(SPLITS)}; got {split!r}")
    root = Path(data_dir).expanduser()
    if root.name == CIFAR10.base_folder:
        root = root.parent
    if not download and not root.is_dir():
        raise InputError(f"the data folder {data_dir} does not exist; add --dataset-download to fetch CIFAR-10 into it")
    try:
        source = CIFAR10(root, train=split != "test", download=download)
    except (RuntimeError, URLError) as error:
        if download:
            raise InputError(f"cannot download CIFAR-10 into {root}: {error}") from None
        raise InputError(
            f"{root / CIFAR10.base_folder} is missing or damaged; add --dataset-download to fetch CIFAR-10"
        ) from None
    images = ImageSet(
        images=torch.from_numpy(np.ascontiguousarray(source.data.transpose(0, 3, 1, 2))),
        labels=torch.tensor(source.targets),
        label_names=tuple(source.classes),
    )
    if split == "test":
        return images
    held_out = torch.isin(torch.arange(len(images)), held_out_indices())
    return images.select(held_out if split == "val" else ~held_out)
