import os
from pathlib import Path

import pytest
import torch

from tests.support import FakeCIFAR10
from timm_freq.cli import main
from timm_freq.data import cifar


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


@pytest.fixture
def fake_cifar(monkeypatch, tmp_path):
    """A data folder whose CIFAR-10 is 80 training, 20 held-out and 40 test images that are easy to learn."""
    for name in cifar.READERS:
        monkeypatch.setitem(cifar.READERS, name, FakeCIFAR10)
    monkeypatch.setattr(cifar, "held_out_indices", lambda: torch.arange(20))
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture(scope="session")
def data_dir():
    return Path(os.environ["DATA_DIR"]).resolve()


@pytest.fixture
def cli(capsys):
    """Run `timm-freq` and return its status, output and error output."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refusal(cli):
    """Run a command that must fail with one line, and return that line."""

    def run(*arguments):
        status, out, err = cli(*arguments)
        assert (status, out) == (2, "")
        (line,) = err.splitlines()
        return line

    return run
