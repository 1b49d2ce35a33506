"""Started by torchrun for test_distributed.py: OUTPUT DATA JOB... Each rank also saves its own final state."""

import os
import signal
import sys
from contextlib import nullcontext
from pathlib import Path

import torch

from tests.support import NARROW
from timm_freq.training import load_config, run
from timm_freq.training.signals import Interrupted
from timm_freq.training.trainer import Trainer
from timm_freq.training.world import joined_world

LAS = {"attack": "las", "awp": True, "las_steps": [1, 2], "las_interval": 2, "las_lr": 0.1, "model_ema": True}
JOBS = {
    "none": {"attack": "none"},
    "fgsm": {"attack": "fgsm", "grad_accum_steps": 2, "mixup": 1},
    "n-fgsm": {"attack": "n-fgsm", "grad_checkpointing": True},
    "trades": {"objective": "trades", "awp": True},
    "mart": {"objective": "mart"},
    **dict.fromkeys(("las", "signalled", "killed"), LAS | {"epochs": 2}),
}
STOPS = {"signalled": signal.SIGTERM, "killed": signal.SIGKILL}
SHARED = {"model_kwargs": NARROW, "img_size": 8, "epochs": 1, "batch_size": 4, "attack_steps": 1, "las_width": 4}
SHARED |= {"val_fraction": 0.25, "validation_batch_size": 4, "save_minutes": 0, "resume": "auto", "device": "cpu"}


def main(output, data, *jobs):
    take_step, finish = Trainer._train_step, Trainer._finish_epoch

    def step(self, *arguments):
        take_step(self, *arguments)
        job = self.config.experiment
        if (
            job in STOPS
            and (self.world.rank, self.progress.step) == (1, 2)
            and not Path(output, f"{job}.done").exists()
        ):
            Path(output, f"{job}.done").touch()
            os.kill(os.getpid(), STOPS[job])

    def finish_and_save(self, *arguments):
        finish(self, *arguments)
        torch.save(self.updater.state_dict(), Path(output, f"{self.config.experiment}.rank{self.world.rank}"))

    Trainer._train_step, Trainer._finish_epoch = step, finish_and_save
    with joined_world("cpu") as world:
        run.joined_world = lambda _: nullcontext(world)  # One group serves every job.
        for job in jobs:
            config = load_config(None, SHARED | JOBS[job] | {"output": output, "data_dir": data, "experiment": job})
            try:
                run.train(config)
            except Interrupted as interrupt:
                print(interrupt, flush=True)
                run.train(config)


if __name__ == "__main__":
    main(*sys.argv[1:])
