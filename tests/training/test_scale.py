"""Memory over long runs and large folders, and the largest network. Linux only."""

import os
import subprocess
import sys

import pytest
import timm
import torch

from tests.support import NARROW, ROOT, write_images
from timm_freq import PixelModel
from timm_freq.training import load_config
from timm_freq.training.updater import Updater
from timm_freq.training.world import World

pytestmark = pytest.mark.slow
CPU = World(torch.device("cpu"))


def resident_mb():
    with open("/proc/self/statm") as file:  # noqa: PTH123
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 2**20


@pytest.mark.parametrize(
    "method",
    [
        {"attack": "none"},
        {"attack": "fgsm"},
        {"attack": "n-fgsm"},
        {"attack": "pgd"},
        {"objective": "trades"},
        {"objective": "mart"},
        {"awp": True},
        {"attack": "las", "awp": True, "las_steps": [1, 2], "las_width": 4},
    ],
    ids=str,
)
def test_memory_is_flat_over_200_steps(method):
    model = PixelModel(timm.create_model("fpcm_resnet18", **NARROW))
    updater = Updater(load_config(None, method | {"attack_steps": 1, "lr": 0.01}), model, 250, CPU)
    resident = []
    for step in range(250):
        updater.update([(torch.rand(16, 3, 16, 16), torch.randint(10, (16,)))], step)
        resident.append(resident_mb())
    print(f"{resident[49]:.0f} MB after 50 steps, {resident[-1]:.0f} MB after 200 more")
    assert resident[-1] - resident[49] < 25


def test_peak_memory_on_ten_times_the_images_is_within_a_fifth(tmp_path):
    """Kept as float32 pixels, the larger folder would take 1.8 GB."""
    peaks = []
    for count in (100, 1000):
        flags = ["--data-dir", write_images(tmp_path / str(count), count), "--output", tmp_path / f"runs{count}"]
        flags += ["--model", "test_resnet", "--img-size", "224", "--epoch-sizes", "32", "--stop-epoch", "1"]
        process = subprocess.Popen([sys.executable, ROOT / "train.py", *flags, "--attack", "fgsm", "-b", "32"])
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        peaks.append(usage.ru_maxrss / 1024)
    print(f"peaks: {peaks[0]:.0f} and {peaks[1]:.0f} MB")
    assert peaks[1] < 1.2 * peaks[0]


def test_wrn70_16_takes_las_awp_steps():
    model = PixelModel(timm.create_model("fpcm_wrn70_16"))
    updater = Updater(load_config("wrn_las_awp_c10", {"las_steps": [1, 2]}), model, 100, CPU)
    watched = [model.model.layer3.fpcm.gate.weight, updater.task.attack.policy.network.model.fc.weight]
    before = [weight.clone() for weight in watched]
    for step in range(2):  # The policy's first update only sets its baseline.
        metrics = updater.update([(torch.rand(2, 3, 32, 32), torch.tensor([0, 1]))], step)
        assert 7 / 255 - 1e-6 < metrics["las_eps"] < 15 / 255 + 1e-6
    assert all(
        weight.isfinite().all() and not torch.equal(weight, old) for weight, old in zip(watched, before, strict=True)
    )
