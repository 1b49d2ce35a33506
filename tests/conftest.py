import os
from pathlib import Path

import pytest
import torch

from tests.support import FakeCIFAR10
from timm_freq.adversarial import winograd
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


@pytest.fixture
def winograd_everywhere(monkeypatch):
    """Use Winograd's method on any CPU, and for small convolutions too."""
    monkeypatch.setattr(winograd, "has_slow_convolutions", lambda device: True)
    for name, value in (("_CHANNELS", range(4, 99)), ("_FEWEST_TILES", 0), ("_LEAST_FILL", 0)):
        monkeypatch.setattr(winograd, name, value)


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
