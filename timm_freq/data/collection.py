"""What `--dataset`, `--data-dir` and `--class-map` name: a collection of splits."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import torch

from timm_freq.data.cifar import READERS, Cifar
from timm_freq.data.folder import Folder, class_name
from timm_freq.data.image_set import ImageSet
from timm_freq.data.split_names import ROLES, WHOLE
from timm_freq.data.timm_readers import HubDataset, Shards
from timm_freq.errors import InputError

logger = logging.getLogger(__name__)

CIFAR_NAMES = tuple(READERS)


class _Store(Protocol):
    @property
    def name(self) -> str: ...
    def splits(self) -> list[str]: ...
    def load(self, split: str) -> ImageSet: ...


@dataclass(frozen=True)
class Collection:
    """`classes`, from a class map, picks the classes and numbers them."""

    store: _Store
    classes: tuple[str, ...] | None = None

    @property
    def name(self) -> str:
        return self.store.name

    def find(self, split: str) -> str | None:
        """The split that goes by this name or a usual synonym. A folder without splits is its own `train`."""
        synonyms = next((names for names in ROLES.values() if split.lower() in names), None)
        if synonyms is None:
            return split
        present = self.store.splits()
        if present == [WHOLE]:
            return WHOLE if "train" in synonyms else None
        return split if split in present else next((name for name in present if name.lower() in synonyms), None)

    def load(self, split: str) -> ImageSet:
        """List a split's images, without reading them yet."""
        name = self.find(split)
        if name is None:
            raise InputError(f"the data has no {split} split; it has: {', '.join(self.store.splits()) or 'none'}")
        images = self.store.load(name)
        if self.classes is None:
            return images
        listed = torch.tensor([name in self.classes for name in images.label_names])[images.labels]
        if not listed.any():
            raise InputError(f"the class map names none of the data's classes, such as {images.label_names[0]!r}")
        if not listed.all():
            logger.warning("Left out %d images of %s whose classes are not in the class map", (~listed).sum(), name)
        return images.select(listed).relabel(self.classes)


def open_collection(dataset: str, data_dir: str, *, class_map: str = "", download: bool = False) -> Collection:
    classes = read_class_map(Path(class_map)) if class_map else None
    if dataset.startswith("hfds/"):
        return Collection(HubDataset(dataset.removeprefix("hfds/"), data_dir or None), classes)
    if not data_dir:
        raise InputError("--data-dir is needed: the folder that holds the images")
    root = Path(data_dir).expanduser()
    if dataset in CIFAR_NAMES:
        return Collection(Cifar(dataset, root, download), classes)
    if dataset.startswith("wds/"):
        return Collection(Shards(root), classes)
    if dataset not in ("", "folder"):
        kinds = f"{', '.join(CIFAR_NAMES)}, hfds/NAME or wds/, or absent for class folders"
        raise InputError(f"--dataset must be {kinds}; got {dataset!r}")
    if download:
        raise InputError("--dataset-download needs a --dataset, such as torch/cifar10")
    return Collection(Folder(root), classes)


def read_class_map(path: Path) -> tuple[str, ...]:
    try:
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; a class map has one class name on each line") from None
    names = tuple(class_name(line.strip()) for line in lines if line.strip())
    if len(set(names)) < len(names):
        raise InputError(f"{path} lists {next(name for name in names if names.count(name) > 1)!r} twice")
    return names
