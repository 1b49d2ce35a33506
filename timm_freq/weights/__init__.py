"""Weights in the package. Each set is a model folder named `architecture.tag`, with its file's SHA-256 beside it."""

import hashlib
import json
from pathlib import Path
from typing import Any

from timm_freq.errors import InputError

ROOT = Path(__file__).parent


def cfg_fields(name: str) -> dict[str, Any]:
    """The entries of timm's `pretrained_cfg` that point at the bundled weights called `name`."""
    names = tuple(json.loads((ROOT / name / "config.json").read_bytes())["label_names"])
    return {"file": str(ROOT / name / "model.safetensors"), "label_names": names, "num_classes": len(names)}


def verify(file: str) -> None:
    """Refuse a bundled file that is not the one released. Files from elsewhere have no hash to compare."""
    path = Path(file)
    if path.parent.parent != ROOT:
        return
    released = path.with_suffix(".sha256").read_text(encoding="utf-8").split()[0]
    if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != released:
        raise InputError(f"{path} is missing, truncated or changed: it fails its SHA-256 check. Reinstall timm_freq")
