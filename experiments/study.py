"""Train named runs, score each once, and keep one small results file for each. The same command resumes."""

import argparse
import csv
import json
import logging
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from torch import nn

from timm_freq import InputError, PixelModel
from timm_freq.evaluation import weights_sha256
from timm_freq.files import write_text
from timm_freq.models import open_model
from timm_freq.runtime import describe_hardware, keep_freed_memory
from timm_freq.training import load_config, train

Result = dict[str, Any]


def trained(recipe: str, settings: Mapping[str, Any], folder: Path) -> tuple[nn.Module, Result]:
    """The model that the run in `folder` exports, and what identifies it."""
    place = {"output": folder.parent, "experiment": folder.name, "resume": "auto"}
    train(load_config(recipe, {**settings, **place}))
    with (folder / "summary.csv").open() as file:
        seconds = sum(float(row["train_seconds"]) for row in csv.DictReader(file))
    model = open_model(f"local-dir:{folder / 'export'}")
    pixel_model = PixelModel(model)
    about = {"weights_sha256": weights_sha256(pixel_model), "hardware": describe_hardware(pixel_model.mean.device)}
    return model, about | {"train_seconds": round(seconds)}


def read_results(folder: Path) -> dict[str, Result]:
    return {path.stem: json.loads(path.read_bytes()) for path in folder.glob("*.json")}


def main(name: str, description: str, runs: Collection[str], measure: Callable[[str, Path, Path], Result]) -> None:
    """`measure` maps a run's name, the data's folder and the run's folder to its results."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--data-dir", type=Path, required=True)
    parser.add_argument("--output", type=Path, default=Path("output", name), help="gets the runs, and results/")
    parser.add_argument("--runs", nargs="+", choices=runs, default=runs, metavar="NAME", help=", ".join(runs))
    args = parser.parse_args()
    logging.basicConfig(format="%(message)s", level=logging.INFO)
    keep_freed_memory()
    try:
        (args.output / "results").mkdir(parents=True, exist_ok=True)
        for run in args.runs:
            if not (path := args.output / "results" / f"{run}.json").exists():
                write_text(path, json.dumps(measure(run, args.data_dir, args.output / run), indent=2) + "\n")
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")
