import pytest

from tests.support import NARROW
from timm_freq.training import load_config, train


@pytest.fixture
def run(fake_cifar, tmp_path):
    """Train a narrow network for two epochs of five steps."""

    def run(experiment="run", recipe=None, **overrides):
        settings = {"data_dir": fake_cifar, "output": tmp_path, "experiment": experiment, "device": "cpu"}
        settings |= {} if recipe else {"dataset": "torch/cifar10"}
        settings |= {"model_kwargs": NARROW, "epochs": 2, "batch_size": 16, "warmup_epochs": 0.2}
        settings |= {"attack_steps": 1, "las_width": 4}
        return train(load_config(recipe, settings | overrides))

    return run
