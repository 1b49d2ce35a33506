"""Hugging Face data sets and WebDataset shards, found by timm's readers. Each needs its optional package."""

import tarfile
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from timm.data.readers import create_reader

from timm_freq.data.folder import SUFFIXES
from timm_freq.data.image_set import ImageSet
from timm_freq.data.sources import Encoded
from timm_freq.errors import InputError


def _require(package: str) -> None:
    if find_spec(package) is None:
        raise InputError(f"this --dataset needs one more package: pip install {package}")


@dataclass(frozen=True)
class _Rows(Encoded):
    reader: Any

    def name(self, index: int) -> str:
        return f"row {index} of {self.reader.split}"

    def content(self, index: int) -> bytes:
        with self.reader[index][0] as file:
            return bytes(file.read())


@dataclass(frozen=True)
class HubDataset:
    """`hfds/PATH`, with the columns `image` and `label`. As in timm, the data folder is its cache."""

    path: str
    cache: str | None

    @property
    def name(self) -> str:
        return "hfds" if Path(self.path).exists() else f"hfds/{self.path}"  # It is published, so no local path.

    def splits(self) -> list[str]:
        _require("datasets")
        from datasets import get_dataset_split_names  # noqa: PLC0415

        try:
            return list(get_dataset_split_names(self.path))
        except ValueError as error:
            raise InputError(f"cannot open the data set {self.path}: {error}") from None

    def load(self, split: str) -> ImageSet:
        _require("datasets")
        try:
            reader = create_reader(f"hfds/{self.path}", root=self.cache, split=split)
            labels = list(reader.iter_targets())
        except (ValueError, KeyError) as error:
            raise InputError(f"cannot read `image` and `label` in the {split} split of {self.path}: {error}") from None
        if not all(isinstance(label, int) and label >= 0 for label in labels):
            raise InputError(f"the {split} split of {self.path} has images without a class number")
        return ImageSet.whole(_Rows(reader), labels, list(reader.class_to_idx) or _numbered(labels))


@dataclass(frozen=True)
class _Members(Encoded):
    places: list[tuple[Path, str, int, int]]  # Shard, name, offset and size.

    def name(self, index: int) -> str:
        shard, name, _, _ = self.places[index]
        return f"{name} in {shard}"

    def content(self, index: int) -> bytes:
        shard, _, offset, size = self.places[index]
        with shard.open("rb") as file:
            file.seek(offset)
            return file.read(size)


@dataclass(frozen=True)
class Shards:
    """`wds/`: local, uncompressed shards. They are indexed, since a stream skips bad samples and cannot seek."""

    root: Path
    name: str = "wds"

    def splits(self) -> list[str]:
        _require("webdataset")
        from timm.data.readers.reader_wds import _load_info  # noqa: PLC0415

        return list(_load_info(str(self.root)).get("splits", {}))

    def load(self, split: str) -> ImageSet:
        _require("webdataset")
        try:
            filenames = create_reader("wds/", root=str(self.root), split=split).split_info.filenames
        except (RuntimeError, ValueError, KeyError) as error:
            raise InputError(f"cannot find the shards of {split} in {self.root}: {error}") from None
        places, labels = [], []
        for shard in (self.root / filename for filename in filenames):
            for image, label in _samples(shard):
                places.append((shard, image.name, image.offset_data, image.size))
                labels.append(label)
        if not labels:
            raise InputError(f"the shards of {split} in {self.root} are empty")
        return ImageSet.whole(_Members(places), labels, _numbered(labels))


def _samples(shard: Path) -> list[tuple[tarfile.TarInfo, int]]:
    images: dict[Path, tarfile.TarInfo] = {}
    labels: dict[Path, int] = {}
    try:
        with tarfile.open(shard, "r:") as archive:
            for member in archive:
                path = Path(member.name)
                if not member.isfile() or path.name.startswith("."):
                    continue
                if path.suffix.lower() in SUFFIXES:
                    images[path.with_suffix("")] = member
                elif path.suffix == ".cls" and (file := archive.extractfile(member)):
                    labels[path.with_suffix("")] = int(file.read())
    except (tarfile.TarError, ValueError) as error:
        raise InputError(f"{shard} is not a whole, uncompressed tar of images and class numbers: {error}") from None
    if odd := [key for key in images.keys() | labels.keys() if key not in images or labels.get(key, -1) < 0]:
        raise InputError(f"{min(odd)} in {shard} needs both an image and a class number in a .cls file")
    return [(image, labels[key]) for key, image in images.items()]


def _numbered(labels: list[int]) -> list[str]:
    return [str(number) for number in range(max(labels) + 1)]
