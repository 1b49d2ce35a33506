"""Writes that a crash cannot leave half done."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from timm_freq.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` in one step, once all of it is on disk."""
    partial = path.with_name(f"{path.name}.tmp")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder to fill, which becomes `path` only if all goes well. `path` must be absent or empty."""
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} exists and is not an empty folder; delete it or choose another")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    # An existing folder may be a mount point or the working directory, so it is filled, not replaced.
    with tempfile.TemporaryDirectory(".tmp", f".{path.name}-", path if path.exists() else path.parent) as scratch:
        folder = Path(scratch, "folder")
        folder.mkdir()  # Unlike the scratch folder, it has the user's usual permissions.
        yield folder
        if path.exists():
            for file in folder.iterdir():
                shutil.move(file, path)
        else:
            folder.rename(path)


def write_text(path: Path, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode())
