"""Folders of class folders, as people really keep them.

timm's own reader labels by the innermost folder, skips most suffixes, and takes hidden folders for classes.
"""

import logging
import unicodedata
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from timm.utils import natural_key

from timm_freq.data.image_set import ImageSet
from timm_freq.data.sources import Files
from timm_freq.data.split_names import ROLES, WHOLE
from timm_freq.errors import InputError

logger = logging.getLogger(__name__)

# HEIC is here so that such photos are reported as unreadable, not passed over.
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif"),
    *(".bmp", ".gif", ".tif", ".tiff", ".ppm", ".pgm", ".pbm"),
)
_CLUTTER = ("__MACOSX", "@eaDir", "Thumbs.db", "desktop.ini")


def class_name(text: str) -> str:
    """macOS stores an accent apart from its letter, so one name has two spellings."""
    return unicodedata.normalize("NFC", text)


@dataclass(frozen=True)
class Folder:
    root: Path
    name: str = "folder"

    def splits(self) -> list[str]:
        """A `train` folder with images directly in it is a class of vehicles, not a split."""
        names = {name for role in ROLES.values() for name in role}
        found = [path for path in _folders(self.root) if path.name.lower() in names and _folders(path)]
        return [path.name for path in found if len(_folders(path)) > 1 or not _images(path)] or [WHOLE]

    def load(self, split: str) -> ImageSet:
        folder = self.root if split in (WHOLE, ".") else self.root / split
        folder = _unwrapped(folder)
        if loose := _images(folder):
            raise InputError(f"{folder} has {len(loose)} images outside any class folder, such as {loose[0].name}")
        if split != ".":
            _refuse_splits_as_classes(folder)
        paths, names, others = [], [], []
        for class_folder in _folders(folder):
            for path in _walk(class_folder, set()):
                if path.suffix.lower() in SUFFIXES:
                    paths.append(str(path))
                    names.append(class_name(class_folder.name))
                else:
                    others.append(path)
        if not paths:
            raise InputError(f"{folder} has no class folders with images. For CIFAR-10, add --dataset torch/cifar10")
        if others:
            logger.warning("Left out %d files without an image suffix, such as %s", len(others), others[0])
        numbers = {name: number for number, name in enumerate(sorted(dict.fromkeys(names), key=natural_key))}
        return ImageSet.whole(Files(paths), [numbers[name] for name in names], list(numbers))


def _unwrapped(folder: Path) -> Path:
    """Unpacking an archive often leaves `name/name/`."""
    inner = folder / folder.name
    return inner if _folders(folder) == [inner] and _folders(inner) and not _images(folder) else folder


def _refuse_splits_as_classes(folder: Path) -> None:
    inner_names = (inner.name for path in _folders(folder) if not _images(path) for inner in _folders(_unwrapped(path)))
    if sum(count > 1 for count in Counter(inner_names).values()) > 1:
        raise InputError(
            f"the folders in {folder} hold the same subfolders, so they look like splits. Name one with --train-split "
            "or --split, or give . there if they are the classes"
        )


def _entries(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"the data folder {folder} does not exist")
    visible = (path for path in folder.iterdir() if not path.name.startswith(".") and path.name not in _CLUTTER)
    # A run started inside the data folder leaves its curves there.
    visible = (path for path in visible if not (path / "last.pth.tar").is_file())
    return sorted(visible, key=lambda path: class_name(path.name))


def _folders(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.is_dir()]


def _images(folder: Path) -> list[Path]:
    return [path for path in _entries(folder) if path.suffix.lower() in SUFFIXES and not path.is_dir()]


def _walk(folder: Path, visited: set[Path]) -> Iterator[Path]:
    """Every file below `folder`, through links, but never round a loop of them."""
    visited.add(folder.resolve())
    for path in _entries(folder):
        if not path.is_dir():
            yield path
        elif path.resolve() not in visited:
            yield from _walk(path, visited)
