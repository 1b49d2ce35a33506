"""Flags that several commands share."""

import argparse
from typing import Any

from timm.utils import ParseKwargs
from torch import nn

from timm_freq.errors import InputError
from timm_freq.models import open_model
from timm_freq.runtime import resolve_device

MODEL_HELP = "a timm name, local-dir:PATH or hf-hub:OWNER/NAME"


class KeyValues(ParseKwargs):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        try:
            ParseKwargs.__call__(self, parser, namespace, values, option_string)
        except (ValueError, SyntaxError):
            raise InputError(f"{option_string} takes KEY=VALUE pairs; got {' '.join(values)}") from None
        # timm keeps `fpcm=false` as text, which would count as true.
        words = {"true": True, "false": False}
        pairs = getattr(namespace, self.dest)
        pairs |= {key: words.get(value.lower(), value) for key, value in pairs.items() if isinstance(value, str)}


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1; got {text!r}")
    return int(text)


def add_model_arguments(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    parser.add_argument("--model", required=True, nargs="+" if several else None, help=MODEL_HELP)
    parser.add_argument("--device", default="auto", help="a torch device (default: CUDA if there is one)")


def check_trained(name: str) -> str:
    if name.partition(".")[0] == "glp_net":
        raise InputError(
            "glp_net has no trained head. Train it with `timm-freq train -c glp`, and pass that run's export"
        )
    return name


def load_model(name: str, device_name: str) -> nn.Module:
    device = resolve_device(device_name)
    return open_model(check_trained(name)).to(device).eval()
