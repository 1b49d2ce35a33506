"""Train narrow.yaml with each method, and print the table of docs/methods.md. Finished runs are reused."""

import argparse
import csv
from pathlib import Path
from typing import Any

from timm_freq.runtime import keep_freed_memory
from timm_freq.training import load_config, train

RECIPE = Path(__file__).with_name("narrow.yaml")
METHODS: dict[str, dict[str, Any]] = {
    "Standard": {"attack": "none"},
    "PGD-AT": {},
    "TRADES": {"objective": "trades"},
    "MART": {"objective": "mart"},
    "AWP": {"awp": True},
    "LAS": {"attack": "las"},
    "LAS-random": {"attack": "las", "las_policy": "random"},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-dir", required=True)
    parser.add_argument("--output", default="output/methods")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    args = parser.parse_args()
    keep_freed_memory()
    print("| Method | Clean | PGD-10 | Training time |\n|---|---|---|---|")
    for name in args.methods:
        place = {"data_dir": args.data_dir, "output": args.output, "experiment": name, "resume": "auto"}
        with (train(load_config(str(RECIPE), METHODS[name] | place)) / "summary.csv").open() as file:
            row = {key: float(value) for key, value in list(csv.DictReader(file))[-1].items()}
        scores = f"{row['eval_top1']:.1f}% | {row['eval_robust_top1']:.1f}%"
        print(f"| {name} | {scores} | {row['train_seconds']:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
