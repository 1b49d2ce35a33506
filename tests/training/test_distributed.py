"""Two ranks under torchrun, with gloo on loopback."""

import os
import socket
import subprocess
import sys

import pytest
import torch

from tests.support import ROOT, checkpoint, summary, write_images
from tests.training.ranks import JOBS, SHARED
from timm_freq import InputError
from timm_freq.training import load_config, train

pytestmark = pytest.mark.timeout(400)


def torchrun(*arguments):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    launcher += ["--master-addr", "127.0.0.1", "--master-port", str(port)]
    loopback = {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo", "OMP_NUM_THREADS": "1"}
    return subprocess.run(
        [*launcher, *arguments], cwd=ROOT, env=os.environ | loopback, capture_output=True, text=True, check=False
    )


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """Every job, where rank 1 of `signalled` gets SIGTERM and that of `killed` SIGKILL; and those two resumed."""
    folder = tmp_path_factory.mktemp("ranks")
    data = write_images(folder / "data")
    first = torchrun("-m", "tests.training.ranks", folder, data, *JOBS)
    assert "SIGKILL" in first.stderr, first.stderr
    assert first.stdout.count("saved at step 2;") == 2
    assert checkpoint(folder / "killed")["progress"]["step"] == 1
    second = torchrun("train.py", "-c", folder / "killed/args.yaml", "--experiment", "killed", "--resume", "auto")
    assert (second.returncode, second.stdout) == (0, f"{folder / 'killed'}\n"), second.stderr
    assert second.stderr.count("Epoch 2/2") == 1
    return folder


def tensors(state):
    return {key: state[key] for key in ("state_dict", "state_dict_ema", "task_state") if key in state}


@pytest.mark.parametrize("job", [job for job in JOBS if job != "killed"])
def test_the_ranks_end_with_equal_weights(job, output):
    first, second = (tensors(torch.load(output / f"{job}.rank{rank}")) for rank in range(2))
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("job", ["signalled", "killed"])
def test_a_run_that_lost_a_rank_resumes_to_the_same_weights(job, output):
    torch.testing.assert_close(tensors(checkpoint(output / job)), tensors(checkpoint(output / "las")), rtol=0, atol=0)
    assert summary(output / job) == summary(output / "las")


def test_the_clean_count_is_that_of_one_process(output, cli):
    out = cli(
        "eval", "--model", f"local-dir:{output / 'none/export'}", "--data-dir", output / "data", "--attack", "pgd"
    )[1]
    (line,) = [line for line in out.splitlines() if line.startswith("Clean")]
    assert f" {summary(output / 'none')[0]['eval_top1']:.2f}%" in line
    assert "9 images" in line


def test_resuming_with_another_number_of_ranks_is_refused(output):
    settings = SHARED | JOBS["none"] | {"output": output, "data_dir": output / "data", "experiment": "none"}
    with pytest.raises(InputError, match="2 processes, not 1"):
        train(load_config(None, settings))
