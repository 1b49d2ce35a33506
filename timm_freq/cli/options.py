"""Flags that several commands share."""

import argparse

from torch import nn

from timm_freq.errors import InputError
from timm_freq.models import open_model
from timm_freq.runtime import resolve_device


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number of at least 1; got {text!r}")
    return int(text)


def add_model_arguments(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    text = "a timm name, local-dir:PATH or hf-hub:OWNER/NAME"
    parser.add_argument("--model", required=True, nargs="+" if several else None, help=text)
    parser.add_argument("--device", default="auto", help="a torch device (default: CUDA if there is one)")


def load_model(name: str, device_name: str) -> nn.Module:
    if name.partition(".")[0] == "glp_net":
        raise InputError(
            "glp_net has no trained head. Train it with `timm-freq train -c glp`, and pass that run's export"
        )
    device = resolve_device(device_name)
    return open_model(name).to(device).eval()
