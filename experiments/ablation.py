"""What does FPCM buy? Trains ablation.yaml with and without it, and scores each run on CIFAR-10's test images.

Runs with the same seed share their first weights, their batches, their augmentation and their attacks' noise.
"""

from pathlib import Path
from typing import Any

import study
import torch

from timm_freq.data import open_collection
from timm_freq.evaluation import evaluate
from timm_freq.training import load_config

RECIPE = str(Path(__file__).with_suffix(".yaml"))
SEEDS, SCREENED, BATCH = (0, 1, 2), 512, 128
REPEATED: dict[str, dict[str, Any]] = {"none": {"fpcm": False}, "2d": {}, "flat": {"spectrum": "flat"}}
SINGLE: dict[str, dict[str, Any]] = {
    "alpha0.75": {"alpha": 0.75},
    "alpha1": {"alpha": 1.0},
    "unscheduled": {},
    "beta4": {"beta": 1 / 4},
    "beta16": {"beta": 1 / 16},
}
RUNS = [*(f"{name}-{seed}" for seed in SEEDS for name in REPEATED), *(f"{name}-{SEEDS[0]}" for name in SINGLE)]


def settings(run: str) -> dict[str, Any]:
    variant, seed = run.split("-")
    arguments = load_config(RECIPE).model_kwargs | (REPEATED | SINGLE)[variant]
    return {"model_kwargs": arguments, "seed": seed, "cutoff_schedule": False if variant == "unscheduled" else None}


def measure(run: str, data_dir: Path, folder: Path) -> study.Result:
    model, result = study.trained(RECIPE, settings(run) | {"data_dir": data_dir}, folder)
    test = open_collection("torch/cifar10", str(data_dir)).load("test")
    whole = evaluate(model, test.batches(BATCH), attack="pgd", checks=False)
    result |= {"clean": whole.clean_accuracy, "pgd": whole.robust_accuracy}
    if run.split("-", maxsplit=1)[0] not in REPEATED:
        return result
    first = evaluate(model, test.select(torch.arange(SCREENED)).batches(BATCH), attack="screen")
    return result | {"screen": first.robust_accuracy, "warnings": whole.warnings + first.warnings}


if __name__ == "__main__":
    study.main("ablation", __doc__, RUNS, measure)
