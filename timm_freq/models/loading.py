"""Open any timm model by the string that a user typed, with one-line errors."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError
from timm.models import load_state_dict, parse_model_name, resolve_pretrained_cfg
from torch import Tensor, nn

from timm_freq.errors import InputError
from timm_freq.models.builder import check_tensors
from timm_freq.models.downloads import downloading
from timm_freq.models.folder import read_seen_images


def open_model(name: str, *, pretrained: bool = True, **kwargs: Any) -> nn.Module:
    """`timm.create_model`, for a registered name, `local-dir:PATH` or `hf-hub:OWNER/NAME`."""
    try:
        hub_id: str | None
        source, hub_id = parse_model_name(name)
        if not source:
            hub_id = resolve_pretrained_cfg(name).hf_hub_id if pretrained and timm.is_model(name) else None
        with downloading(None if source == "local-dir" else hub_id):
            model: nn.Module = timm.create_model(name, pretrained=pretrained, **kwargs)
        if source == "hf-hub" and pretrained:
            with suppress(InputError):  # Whoever needs the list will say so.
                read_seen_images(model)  # With it in the cache, the model can be scored offline.
    except InputError:
        raise
    except (RuntimeError, ValueError, TypeError, KeyError, AssertionError, OSError, SafetensorError) as error:
        raise InputError(f"cannot open the model {name}: {' '.join(str(error).split())[:400]}") from error
    return model


def read_weights(path: str | Path) -> dict[str, Tensor]:
    """The tensors of a safetensors file or a checkpoint. A checkpoint's weight average is taken if it has one."""
    if not Path(path).is_file():
        raise InputError(f"there is no weights file at {path}")
    try:
        return load_state_dict(str(path))
    except Exception as error:  # Each kind of damage raises its own type, in torch, pickle or safetensors.
        raise InputError(f"{path} is truncated, or is not a file of plain tensors") from error


def load_weights(model: nn.Module, state_dict: dict[str, Tensor]) -> None:
    """Load every tensor, or none."""
    check_tensors(state_dict, model)
    model.load_state_dict(state_dict)


def label_names(model: nn.Module) -> tuple[str, ...] | None:
    """The names of the model's outputs, if it has them. timm keeps the old names on a resized head: those are not."""
    names = getattr(model, "pretrained_cfg", {}).get("label_names")
    if not names or len(names) != model.num_classes:
        return None
    return tuple(names[str(index)] for index in range(len(names))) if isinstance(names, dict) else tuple(names)
