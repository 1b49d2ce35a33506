"""Print the tables of docs/results.md from the files in ablation_results/ and downstream_results/."""

import argparse
from pathlib import Path

import numpy as np
from ablation import REPEATED, SEEDS
from scipy.stats import t as student
from study import Result, read_results
from tables import paired_gain, share, signed_interval, table

from timm_freq.hub.figures import with_interval

HERE = Path(__file__).parent
VARIANTS = {"none": "No FPCM", "2d": "`2d` (default)", "flat": "`flat`"}
GAINS = {
    ("2d", "none"): "`2d` less no FPCM",
    ("flat", "none"): "`flat` less no FPCM",
    ("2d", "flat"): "`2d` less `flat`",
}
CHANGES = {
    "alpha0.75": "`alpha=0.75`",
    "alpha1": "`alpha=1`",
    "unscheduled": "`--no-cutoff-schedule`",
    "beta4": "`beta=1/4`",
    "beta16": "`beta=1/16`",
}
# Each start's title, and the start that it is compared with.
STARTS = {
    "random32": ("32 px: `fpcm_resnet18`, random weights", None),
    "robust32": ("32 px: `fpcm_resnet18`, robust weights", "random32"),
    "imagenet32": ("32 px: `fpcm_resnet18_224`", "random32"),
    "plain224": ("224 px: `resnet18.a1_in1k`", None),
    "fpcm224": ("224 px: `fpcm_resnet18_224`", "plain224"),
    "glp224": ("224 px: GLP on `resnet18.a1_in1k`", "plain224"),
}
TRIALS = {
    "adamw": ("ImageNet", "AdamW, 0.002"),
    "adamw_6e-3": ("ImageNet", "AdamW, 0.006"),
    "muon": ("ImageNet", "Muon, 0.002"),
    "lamb_6e-3": ("ImageNet", "LAMB, 0.006"),
    "lamb_2e-2": ("ImageNet", "LAMB, 0.02"),
    "adamw_rising": ("ImageNet", "AdamW, 0.002, rising ε"),
    "lamb_6e-3_rising": ("ImageNet", "LAMB, 0.006, rising ε"),
    "robust32_adamw": ("Robust", "AdamW, 0.002"),
    "robust32_adamw_6e-3": ("Robust", "AdamW, 0.006"),
    "robust32_lamb_6e-3": ("Robust", "LAMB, 0.006"),
}


def half_width(scores: np.ndarray, pairs: int) -> float:
    """Of the 95% interval of a mean difference over `pairs` pairs of runs, each pair sharing a seed.

    `scores` is (variants, seeds). The noise is what neither the variant nor the seed explains.
    """
    noise = scores - scores.mean(0) - scores.mean(1, keepdims=True) + scores.mean()
    freedom = (scores.shape[0] - 1) * (scores.shape[1] - 1)
    return float(student.ppf(0.975, freedom) * np.sqrt(2 * np.square(noise).sum() / freedom / pairs))


def ablation_tables(results: dict[str, Result]) -> list[str]:
    scores = {
        key: np.array([[results[f"{name}-{seed}"][key] for seed in SEEDS] for name in REPEATED])
        for key in ("clean", "pgd", "screen", "train_seconds")
    }
    seconds, row_of = scores.pop("train_seconds"), list(REPEATED).index
    means = [
        [
            title,
            *(f"{each.mean():.1f}% ({each.min():.1f} to {each.max():.1f})" for each in rows),
            f"{seconds[row_of(name)].mean() / 60:.1f} min",
        ]
        for name, title in VARIANTS.items()
        for rows in [[grid[row_of(name)] for grid in scores.values()]]
    ]
    gains = [
        [
            title,
            *(
                signed_interval((grid[row_of(one)] - grid[row_of(other)]).mean(), half_width(grid, len(SEEDS)))
                for grid in scores.values()
            ),
        ]
        for (one, other), title in GAINS.items()
    ]
    default = results[f"2d-{SEEDS[0]}"]
    singles = [
        [
            title,
            *(f"{found[key]:.1f}%" for key in ("clean", "pgd")),
            *(signed_interval(found[key] - default[key], half_width(scores[key], 1)) for key in ("clean", "pgd")),
        ]
        for name, title in CHANGES.items()
        for found in [results[f"{name}-{SEEDS[0]}"]]
    ]
    columns = ["Clean", "PGD-20", "`screen`"]
    return [
        table(["Mean (range) of three seeds", *columns, "Training"], *means),
        table(["Difference (95% interval)", *columns], *gains),
        table(["One run", "Clean", "PGD-20", "Clean, less `2d`'s", "PGD-20, less `2d`'s"], *singles),
    ]


def downstream_tables(results: dict[str, Result]) -> list[str]:
    starts = [
        [
            title,
            *(with_interval(share(found[key]), len(found[key])) for key in ("clean", "pgd")),
            paired_gain(found["pgd"], results[baseline]["pgd"]) if baseline else "",
            f"{found['train_seconds'] / 60:.1f} min",
        ]
        for name, (title, baseline) in STARTS.items()
        for found in [results[name]]
    ]
    trials = [
        [*titles, *(f"{share(results[name][key]):.1f}%" for key in ("clean", "pgd"))] for name, titles in TRIALS.items()
    ]
    return [
        table(["Start", "Clean (95% interval)", "PGD-10 (95% interval)", "Gain under PGD-10", "Training"], *starts),
        table(["Start", "Optimiser and rate", "Clean", "PGD-10"], *trials),
    ]


def tables(ablation: Path = HERE / "ablation_results", downstream: Path = HERE / "downstream_results") -> list[str]:
    return [*ablation_tables(read_results(ablation)), *downstream_tables(read_results(downstream))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for study in ("ablation", "downstream"):
        parser.add_argument(f"--{study}", type=Path, default=HERE / f"{study}_results", help="another results folder")
    try:
        print("\n\n".join(tables(**vars(parser.parse_args()))))
    except KeyError as missing:
        parser.exit(2, f"error: the tables need every run, and there is no result for {missing}\n")
