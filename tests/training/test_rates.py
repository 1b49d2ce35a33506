"""The settings that change over a run, or follow from its first weights."""

import pytest
import torch

from tests.support import checkpoint, narrow_resnet, same_tensors, summary, write_folder
from timm_freq import InputError
from timm_freq.training import load_config
from timm_freq.training.trainer import Trainer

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


def test_an_epoch_below_the_full_budget_is_not_exported(run, monkeypatch):
    monkeypatch.setattr(Trainer, "_validate", lambda self, epoch: [(90, 30), (70, 30)][epoch])
    folder = run(eps_warmup_epochs=1, eval_metric="top1", **QUICK)
    assert checkpoint(folder, "model_best.pth.tar")["epoch"] == 1


def test_the_flag_wins_over_a_recipes_rate_but_not_over_another_flag(cli, monkeypatch):
    configs = []
    monkeypatch.setattr("timm_freq.cli.train.train", configs.append)
    flags = ["train", "-c", "resnet18_nfgsm_c10", "--relative-lr", "0.01"]
    assert cli(*flags)[0] == 0
    assert (configs[0].lr, configs[0].relative_lr) == (None, 0.01)
    status, _, error = cli(*flags, "--lr", "0.1")
    assert (status, "leaving out --lr" in error) == (2, True)
