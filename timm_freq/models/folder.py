"""A model as timm's own folder, with a note of how it was trained."""

import copy
import json
import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from timm.models import save_for_hf
from torch import nn

from timm_freq import weights
from timm_freq.adversarial import Norm, Threat
from timm_freq.data import CIFAR_NAMES, SeenImages
from timm_freq.data.split_names import public_name
from timm_freq.errors import InputError
from timm_freq.models.downloads import download_if_present

FORMAT_VERSION = 1
CONFIG_KEY = "timm_freq"
IMPORT_KEY = "timm_freq_import"
SEEN_FILE = "seen_images.json"


@dataclass(frozen=True, kw_only=True)
class Provenance:
    """What a model was trained against, on which images, and from which weights (None for random ones)."""

    attack: str
    objective: str
    awp: bool = False
    norm: Norm
    eps: float
    resolution: Sequence[int]
    dataset: str
    train_split: str
    held_out_split: str
    started_from: str | None
    epoch: int
    selected_by: str

    def __post_init__(self) -> None:
        for name in ("train_split", "held_out_split"):
            object.__setattr__(self, name, public_name(getattr(self, name)))

    @property
    def threat(self) -> Threat:
        return Threat(norm=self.norm, eps=self.eps)


@dataclass(frozen=True, kw_only=True)
class Imported:
    """The foreign checkpoint that a model was converted from, and the threat that the user said it was trained for."""

    layout: str
    checkpoint_sha256: str
    norm: Norm | None = None
    eps: float | None = None


def save_folder(
    model: nn.Module,
    folder: Path,
    *,
    label_names: Sequence[str] | None,
    provenance: Provenance | Imported | None,
    seen: SeenImages | None = None,
    data_config: dict[str, Any] | None = None,
    dtype: torch.dtype = torch.float32,
    cfg_entries: dict[str, Any] | None = None,
    config_entries: dict[str, Any] | None = None,
) -> None:
    """Write `config.json` and `model.safetensors`, which `timm.create_model("local-dir:...")` loads."""
    if seen and len(seen.trained):  # First, so that the weights are never there without it.
        folder.mkdir(parents=True, exist_ok=True)
        seen.save(folder / SEEN_FILE)
    # safetensors rejects channels_last tensors.
    portable = copy.deepcopy(model).to("cpu", dtype, memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    # The source's tag and description belong to other weights.
    portable.pretrained_cfg = {
        key: value for key, value in portable.pretrained_cfg.items() if key not in ("tag", "description", "label_names")
    } | (cfg_entries or {})
    extra: dict[str, Any] = {"label_names": list(label_names)} if label_names else {}
    extra |= config_entries or {}
    if provenance:
        key = CONFIG_KEY if isinstance(provenance, Provenance) else IMPORT_KEY
        extra[key] = {"format_version": FORMAT_VERSION, **asdict(provenance)}
    save_for_hf(portable, str(folder), model_config=extra, safe_serialization=True, data_config=data_config)
    shutil.copymode(folder / "config.json", folder / "model.safetensors")  # safetensors writes it for its owner only.


def read_provenance(model: nn.Module) -> Provenance | None:
    """The note in the folder that `model`'s weights came from, or None if timm_freq did not train them."""
    note = _read_note(model, CONFIG_KEY)
    return None if note is None else Provenance(**note)


def read_import(model: nn.Module) -> Imported | None:
    note = _read_note(model, IMPORT_KEY)
    return None if note is None else Imported(**note)


def _read_note(model: nn.Module, key: str) -> dict[str, Any] | None:
    path = beside_weights(model, "config.json")
    note: dict[str, Any] | None = json.loads(path.read_bytes()).get(key) if path else None
    if note is not None and (version := note.pop("format_version", None)) != FORMAT_VERSION:
        raise InputError(f"{path} has format version {version}; this timm_freq reads version {FORMAT_VERSION}")
    return note


def read_seen_images(model: nn.Module) -> SeenImages:
    """The files that `model` has met in training, as far as its folder says."""
    try:
        path = beside_weights(model, SEEN_FILE)
    except InputError:  # The Hub cannot say. That only matters for a model that was trained on files.
        if (provenance := read_provenance(model)) and provenance.dataset not in CIFAR_NAMES:
            raise
        path = None
    return SeenImages.load(path) if path else SeenImages()


def beside_weights(model: nn.Module, filename: str) -> Path | None:
    """A file of the folder or repository that `model`'s weights came from, if it has one of that name."""
    cfg = getattr(model, "pretrained_cfg", {})
    if cfg.get("source") == "hf-hub":
        return download_if_present(cfg["hf_hub_id"], filename)
    folder = Path(cfg["file"]) if cfg.get("source") == "local-dir" else weights.folder_of(cfg)
    return folder / filename if folder and (folder / filename).exists() else None
