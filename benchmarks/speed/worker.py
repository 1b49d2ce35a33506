"""One side of a row, in a process of its own, so that it has its own allocator settings and peak memory."""

import importlib
import json
import resource
import subprocess
import sys
import time
from contextlib import redirect_stdout
from typing import Any


class Worker:
    """Runs the workload MODULE.NAME under the interpreter `python`, once for each call."""

    def __init__(self, python: str, workload: str) -> None:
        self.workload, command = workload, [python, "-m", "benchmarks.speed.worker", workload]
        self.process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self._answer()  # Its setting up must not overlap another's timing.

    def __call__(self, seed: int) -> dict[str, Any]:
        print(seed, file=self.process.stdin, flush=True)
        return self._answer()

    def close(self) -> None:
        self.process.communicate()

    def _answer(self) -> dict[str, Any]:
        if not (line := self.process.stdout.readline()):
            raise RuntimeError(f"{self.workload} failed; its error is above")
        answer: dict[str, Any] = json.loads(line)
        return answer


def serve(workload: str) -> None:
    module, name = workload.split(".")
    with redirect_stdout(sys.stderr):
        run = getattr(importlib.import_module(f"benchmarks.speed.{module}"), name)()
    print("{}", flush=True)
    for line in sys.stdin:
        with redirect_stdout(sys.stderr):
            started = time.perf_counter()
            survivors = run(int(line))
            seconds = time.perf_counter() - started
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
        print(json.dumps({"seconds": round(seconds, 4), "survivors": survivors, "peak_mb": round(peak)}), flush=True)


if __name__ == "__main__":
    serve(sys.argv[1])
