"""A run's folder: claiming it, and the checkpoints and logs in it."""

import csv
import io
import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, fields
from datetime import datetime
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock, Timeout
from timm.models import safe_model_name

from timm_freq.errors import InputError
from timm_freq.files import replacing, write_text
from timm_freq.training.config import TrainConfig

FORMAT_VERSION = 1
LAST = "last.pth.tar"
BEST = "model_best.pth.tar"
_LOCK = ".lock"


def choose_folder(config: TrainConfig) -> Path:
    """Where this run writes. A folder with files in it is only ever resumed."""
    if config.resume not in ("", "auto"):
        checkpoint = Path(config.resume)
        checkpoint = checkpoint / LAST if checkpoint.is_dir() else checkpoint
        if not checkpoint.is_file():
            raise InputError(f"there is no checkpoint to resume at {checkpoint}")
        if checkpoint.name != LAST:
            raise InputError(f"--resume takes a run's {LAST}; start from {checkpoint} with --initial-checkpoint")
        if config.experiment and Path(config.output, config.experiment).resolve() != checkpoint.parent.resolve():
            raise InputError(f"a run resumes in its own folder, {checkpoint.parent}; leave out --experiment")
        return checkpoint.parent
    if config.resume and not config.experiment:
        raise InputError("--resume auto needs --experiment, to know which run is meant")
    model_name = safe_model_name(config.model, remove_source=False)[-60:]
    name = config.experiment or f"{datetime.now():%Y%m%d-%H%M%S}-{model_name}"
    folder = Path(config.output) / name
    _refuse_other_runs(folder, config)
    return folder


@contextmanager
def claim(folder: Path, config: TrainConfig) -> Iterator[None]:
    """Hold `folder` against other processes."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(folder / _LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is training in {folder}; stop it, or choose another --experiment") from None
    with lock:
        _refuse_other_runs(folder, config)
        yield


def _refuse_other_runs(folder: Path, config: TrainConfig) -> None:
    used = folder.exists() and any(path.name not in (_LOCK, f"{LAST}.tmp") for path in folder.iterdir())
    if used and not (config.resume and (folder / LAST).is_file()):
        advice = ", or add --resume auto" if (folder / LAST).is_file() else ""
        raise InputError(f"{folder} holds another run's files; choose another --experiment{advice}")


def save_checkpoint(path: Path, config: TrainConfig, state: dict[str, Any]) -> None:
    with replacing(path) as file:
        try:
            torch.save({"format_version": FORMAT_VERSION, "config": asdict(config), **state}, file)
        except RuntimeError as error:  # torch hides the OSError behind one of its own.
            raise OSError(f"cannot write {path}: {error.__context__ or error}") from error


def read_checkpoint(path: Path) -> dict[str, Any]:
    try:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, OSError, EOFError, KeyError, pickle.UnpicklingError):
        raise InputError(f"{path} is truncated or not a checkpoint") from None
    if (version := checkpoint.get("format_version")) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}, and this timm_freq resumes version {FORMAT_VERSION}")
    return checkpoint


def load_checkpoint(path: Path, config: TrainConfig) -> dict[str, Any]:
    """Read a checkpoint, refusing one that was written under settings that give another result."""
    checkpoint = read_checkpoint(path)
    saved = TrainConfig(**checkpoint["config"])  # Settings added since then take their defaults.
    changed = [
        f"{name} was {getattr(saved, name)!r} and is now {getattr(config, name)!r}"
        for name in (setting.name for setting in fields(config) if not setting.metadata["free"])
        if getattr(saved, name) != getattr(config, name)
    ]
    if changed:
        raise InputError(f"cannot resume {path}: {'; '.join(changed)}. Pass -c {path.parent / 'args.yaml'}")
    return checkpoint


def write_summary(folder: Path, history: list[dict[str, float]]) -> None:
    """Rewrite summary.csv whole, so that a resumed run neither repeats nor loses a row."""
    text = io.StringIO()
    writer = csv.DictWriter(text, list(history[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(history)
    write_text(folder / "summary.csv", text.getvalue())
