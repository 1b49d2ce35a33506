"""The settings that change over a run, or follow from its first weights."""

import pytest
import torch

from tests.support import checkpoint, narrow_resnet, same_tensors, summary, write_folder
from timm_freq import InputError
from timm_freq.training import load_config

QUICK = {"opt": "adamw", "batch_size": 40, "amp": False}


@pytest.mark.parametrize("size", [0.02, 0.2])
def test_a_relative_rate_follows_the_first_weights(size, run, tmp_path):
    model = narrow_resnet()
    for weight in (parameter for parameter in model.parameters() if parameter.ndim > 1):
        weight.data = size * torch.randn_like(weight).sign()
    folder = run(model=write_folder(model, tmp_path / "start"), relative_lr=0.025, stop_epoch=1, **QUICK)
    assert load_config(str(folder / "args.yaml")).lr == pytest.approx(0.025 * size)


def test_a_plain_rate_wins(run):
    assert checkpoint(run(relative_lr=0.025, lr=1e-4, stop_epoch=1, **QUICK))["config"]["lr"] == 1e-4


def test_a_run_with_a_relative_rate_and_a_rising_budget_resumes_exactly(run, tmp_path):
    start = write_folder(narrow_resnet(), tmp_path / "start")
    settings = QUICK | {"model": start, "relative_lr": 0.025, "eps_warmup_epochs": 1.5}
    whole = run("whole", **settings)
    run("parts", stop_epoch=1, **settings)
    with pytest.raises(InputError, match=r"relative_lr was 0\.025 and is now 0\.05"):
        run("parts", resume="auto", **settings | {"relative_lr": 0.05})
    parts = run("parts", resume="auto", **settings)
    assert same_tensors(checkpoint(whole)["state_dict"], checkpoint(parts)["state_dict"])
    steady = run("steady", stop_epoch=1, **settings | {"eps_warmup_epochs": 0})
    assert summary(steady)[0]["train_loss"] != summary(whole)[0]["train_loss"]


@pytest.mark.parametrize("flags", [{}, {"lr": 2e-3}])
def test_a_run_from_before_the_relative_rate_resumes_with_its_own(flags, run):
    folder = run(lr=2e-3, stop_epoch=1, **QUICK)
    older = checkpoint(folder)
    del older["config"]["relative_lr"], older["config"]["eps_warmup_epochs"]
    torch.save(older, folder / "last.pth.tar")
    run(relative_lr=0.025, resume="auto", **QUICK, **flags)
    assert (checkpoint(folder)["config"]["lr"], len(summary(folder))) == (2e-3, 2)
