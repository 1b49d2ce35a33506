"""`train.py` as a process, on CIFAR-10."""

import signal
import subprocess
import sys
import time

import pytest
import torch

from tests.support import NARROW, ROOT


@pytest.mark.real_data
@pytest.mark.timeout(900)
def test_a_killed_process_resumes_to_the_same_weights(data_dir, tmp_path):
    flags = ["-c", "resnet18_nfgsm_c10", "--data-dir", data_dir, "--output", tmp_path, "--no-amp", "--device", "cpu"]
    flags += ["--stop-epoch", "1", "--model-kwargs", *(f"{key}={value}" for key, value in NARROW.items())]
    command = [sys.executable, ROOT / "train.py", *flags, "--resume", "auto", "--experiment"]
    subprocess.check_call([*command, "straight"])

    last, step = tmp_path / "broken/last.pth.tar", 0
    for stop, status in ((signal.SIGTERM, 128 + signal.SIGTERM), (signal.SIGKILL, -signal.SIGKILL)):
        with subprocess.Popen(
            [*command, "broken", "--save-minutes", "0"], stderr=subprocess.PIPE, text=True
        ) as process:
            while process.poll() is None and (not last.exists() or torch.load(last)["progress"]["step"] < step + 10):
                time.sleep(0.1)
            process.send_signal(stop)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode == status
        step = torch.load(last)["progress"]["step"]
    subprocess.check_call([*command, "broken"])

    straight, broken = (torch.load(tmp_path / name / "last.pth.tar") for name in ("straight", "broken"))
    assert step < broken["progress"]["step"] == 49_000 // 256
    for key in ("state_dict", "state_dict_ema"):
        torch.testing.assert_close(broken[key], straight[key], rtol=0, atol=0)
    assert broken["progress"]["history"][0]["eval_top1"] > 20
