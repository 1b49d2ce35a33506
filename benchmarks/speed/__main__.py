"""Time each group's sides in turn, add the times to a results file, and print its table."""

import argparse
import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

from benchmarks.speed.table import render
from benchmarks.speed.worker import Worker

PEERS = ("peers.torchattacks", "peers.foolbox", "peers.art")
GROUPS = {
    "fpcm": ("ours.fpcm_layers", "plain.fpcm_layers"),
    "step": ("ours.step", "ours.twin_step"),
    "pgd": ("ours.pgd", "ours.twin_pgd", "plain.pgd", "ours.matrix_product"),
    "trades_awp": ("ours.trades_awp", "plain.trades_awp"),
    "las": ("ours.las", "plain.las"),
    "glp": ("ours.glp_resnet18", "ours.resnet18", "ours.glp_inception_v3", "ours.inception_v3"),
    "import": (),
    "apgd": ("ours.apgd", "peers.apgd", "ours.screen"),
    "autoattack": ("ours.autoattack", "peers.autoattack"),
}
_LONG = ("apgd", "autoattack")  # Warming up would be a rounding error in these.
_IMPORT = "from time import perf_counter as t; a = t(); import timm; b = t(); import timm_freq; print(b - a, t() - a)"
_MACHINE = (
    "import torch, benchmarks.speed.ours as o, timm_freq.runtime as r; "
    "print(r.describe_hardware(o.CPU), 'bf16' if o.DTYPE else 'fp32', sep=';')"
)


def alternate(sides: tuple[str, ...], rounds: int, peers_python: str, *, warm: bool) -> dict[str, list[dict[str, Any]]]:
    times: dict[str, list[dict[str, Any]]] = {side: [] for side in sides}
    with ExitStack() as stack:
        pythons = {side: peers_python if side.startswith("peers.") else sys.executable for side in sides}
        workers = [stack.enter_context(closing(Worker(python, side))) for side, python in pythons.items()]
        for seed in [0] * warm + list(range(rounds)):
            for worker in workers[:: -1 if seed % 2 else 1]:
                times[worker.workload].append(worker(seed))
                print(worker.workload, times[worker.workload][-1], file=sys.stderr)
    return {side: found[warm:] for side, found in times.items()}


def measure(group: str, rounds: int, peers_python: str) -> dict[str, Any]:
    if group == "import":
        runs = [subprocess.check_output([sys.executable, "-c", _IMPORT]).split() for _ in range(rounds + 1)][1:]
        return {name: [{"seconds": round(float(run[k]), 4)} for run in runs] for k, name in enumerate(("timm", "both"))}
    if group != "pgd":
        return alternate(GROUPS[group], rounds, peers_python, warm=group not in _LONG)
    trial = {side: runs[0]["seconds"] for side, runs in alternate(PEERS, 1, peers_python, warm=True).items()}
    fastest = min(trial, key=trial.__getitem__)
    times = alternate((*GROUPS[group], fastest), rounds, peers_python, warm=True)
    return {"peers.fastest": times.pop(fastest), **times, "trial": trial}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.speed", description=__doc__)
    parser.add_argument("--data-dir", required=True, help="CIFAR-10's folder")
    parser.add_argument("--peers-python", required=True, help="the interpreter of the peers' environment")
    parser.add_argument("--results-file", type=Path, default=Path("output/speed.json"))
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    os.environ["DATA_DIR"] = args.data_dir
    args.results_file.parent.mkdir(parents=True, exist_ok=True)
    hardware, precision = subprocess.check_output([sys.executable, "-c", _MACHINE], text=True).strip().split(";")
    setup = {"hardware": hardware, "precision": precision, "torch": version("torch")}
    results = json.loads(args.results_file.read_bytes()) if args.results_file.exists() else {"setup": setup}
    if results["setup"] != setup:
        parser.error(f"{args.results_file} was measured with {results['setup']}; choose another --results-file")
    for group in args.only:
        results[group] = measure(group, args.rounds, args.peers_python)
        args.results_file.write_text(json.dumps(results) + "\n")
    print(render(results))


if __name__ == "__main__":
    main()
