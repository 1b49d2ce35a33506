"""Open any timm model by the string that a user typed, with one-line errors."""

from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError
from timm.models import load_state_dict
from torch import Tensor, nn

from timm_freq.errors import InputError
from timm_freq.models.builder import check_tensors


def open_model(name: str, *, pretrained: bool = True, **kwargs: Any) -> nn.Module:
    """`timm.create_model`, for a registered name, `local-dir:PATH` or `hf-hub:OWNER/NAME`."""
    try:
        model: nn.Module = timm.create_model(name, pretrained=pretrained, **kwargs)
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
