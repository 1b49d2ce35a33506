"""Train a model against an attack."""

import argparse
import os
from collections.abc import Iterable
from dataclasses import MISSING, fields
from typing import Any, Literal, get_args, get_origin

from timm_freq.cli.options import KeyValues
from timm_freq.errors import InputError
from timm_freq.training import TrainConfig, load_config, train
from timm_freq.training.recipe import packaged_recipes, setting_type

_SHORT_FLAGS = {"batch_size": ["-b"], "validation_batch_size": ["-vb"], "workers": ["-j"]}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", metavar="RECIPE", help=f"a YAML file, or one of: {', '.join(packaged_recipes())}"
    )
    for setting in fields(TrainConfig):
        kind, text = setting_type(setting.name), setting.metadata["help"]
        options: dict[str, Any] = {}
        if kind is bool:
            options["action"] = argparse.BooleanOptionalAction
        elif get_origin(kind) is dict:
            options |= {"action": KeyValues, "nargs": "*", "metavar": "KEY=VALUE"}
        elif get_origin(kind) is tuple:
            options |= {"nargs": "*", "metavar": "N"}
        elif get_origin(kind) is Literal:
            options["choices"] = get_args(kind)
        elif setting.name == "torchcompile":
            options |= {"nargs": "?", "const": "inductor", "metavar": "BACKEND"}
        if setting.default not in (MISSING, None, "", ()):
            text += f" (default: {setting.default})"
        flags = [*_SHORT_FLAGS.get(setting.name, []), f"--{setting.name.replace('_', '-')}"]
        # Flags that were not given stay absent, so that the recipe's values stand.
        parser.add_argument(*flags, default=argparse.SUPPRESS, help=text, **options)


def run(args: argparse.Namespace) -> None:
    overrides = {name: value for name, value in vars(args).items() if name not in ("command", "config")}
    displaced = {"lr": None} if "relative_lr" in overrides else {}  # A flag wins over the recipe's rate.
    config = load_config(args.config, displaced | overrides)
    _refuse_idle_flags(config, overrides)
    folder = train(config)
    if os.environ.get("RANK", "0") == "0":
        print(folder)


def _refuse_idle_flags(config: TrainConfig, given: Iterable[str]) -> None:
    """A flag of a method that is off would leave its user believing that the method ran."""
    needs = {
        "awp_": (config.awp, "--awp"),
        "las_": (config.attack == "las", "--attack las"),
        "trades_": (config.objective == "trades", "--objective trades"),
        "mart_": (config.objective == "mart", "--objective mart"),
        "model_ema_": (config.model_ema, "--model-ema"),
        "relative_lr": (config.lr is None, "leaving out --lr"),
        "eps_warmup_": (config.attack != "none", "an --attack"),
        "attack_steps": (config.attack == "pgd", "--attack pgd"),
        "attack_noise": (config.attack == "n-fgsm", "--attack n-fgsm"),
        "attack_step_size": (config.attack not in ("none", "las"), "--attack fgsm, n-fgsm or pgd"),
    }
    for name in given:
        for prefix, (in_use, needed) in needs.items():
            if name.startswith(prefix) and not in_use:
                raise InputError(f"--{name.replace('_', '-')} has no effect without {needed}")
