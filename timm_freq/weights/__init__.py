"""The released weights. Each set is a model folder named `architecture.tag`, with its file's SHA-256 beside it.

`hub.json` names the Hub revision that stands in for an absent `model.safetensors`. With `backbone.json`, the file holds
only the tensors that are not the backbone's.
"""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from torch import Tensor, float32

from timm_freq.errors import InputError

ROOT = Path(__file__).parent
RETIRED = {"fpcm_resnet18.nfgsm_c10": "4ac94d6"}  # Tags that have left the package, and a commit that holds each.


def cfg_fields(name: str) -> dict[str, Any]:
    """The entries of timm's `pretrained_cfg` that point at the released weights called `name`."""
    names = tuple(json.loads((ROOT / name / "config.json").read_bytes())["label_names"])
    file, hub_id = ROOT / name / "model.safetensors", published_as(ROOT / name)
    source = {"hf_hub_id": hub_id} if hub_id and not file.exists() else {"file": str(file)}
    return {**source, "label_names": names, "num_classes": len(names)}


def published_as(folder: Path) -> str | None:
    if not (folder / "hub.json").exists():
        return None
    return "{repo_id}@{revision}".format(**json.loads((folder / "hub.json").read_bytes()))


def folder_of(cfg: Mapping[str, Any]) -> Path | None:
    """The released model's folder, if `cfg` loads released weights by their tag."""
    if cfg.get("source"):
        return None
    if cfg.get("file"):
        return Path(cfg["file"]).parent if Path(cfg["file"]).parent.parent == ROOT else None
    folders = (path.parent for path in ROOT.glob("*/hub.json"))
    return next((folder for folder in folders if published_as(folder) == cfg.get("hf_hub_id")), None)


def refuse_retired(name: str) -> None:
    if commit := RETIRED.get(name):
        raise InputError(
            f"{name} has left the package; leave out the tag for its successor. Commit {commit} holds it: at the root "
            f"of a full clone, run `git archive --prefix=old/ {commit}:timm_freq/weights/{name} | tar x`, "
            "then load local-dir:old"
        )


def verify(file: str) -> None:
    """Refuse a bundled file that is not the one released. Files from elsewhere have no hash to compare."""
    path = Path(file)
    if path.parent.parent != ROOT:
        return
    released = path.with_suffix(".sha256").read_text(encoding="utf-8").split()[0]
    if not path.is_file() or hashlib.sha256(path.read_bytes()).hexdigest() != released:
        raise InputError(f"{path} is missing, truncated or changed: it fails its SHA-256 check. Reinstall timm_freq")


def tensors_sha256(tensors: Mapping[str, Tensor], prefix: bytes = b"") -> str:
    """A hash of names, shapes and values in fp32, whatever file or precision they came in."""
    digest = hashlib.sha256(prefix)
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name}{tuple(tensor.shape)}".encode())
        digest.update(tensor.to("cpu", float32).contiguous().numpy().tobytes())
    return digest.hexdigest()
