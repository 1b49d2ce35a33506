"""The four recipes behind the default weights, one after the other."""

import torch

from tests.support import NARROW, checkpoint, summary
from timm_freq.training import load_config, train


def test_each_stage_starts_from_the_weight_average_of_the_one_before(fake_cifar, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small = {"data_dir": fake_cifar, "model_kwargs": NARROW, "batch_size": 80, "device": "cpu", "amp": False}
    short = {"epochs": 2, "epoch_sizes": [], "decay_epochs": 1, "experiment": "c10_stage1"}
    first = train(load_config("resnet18_nfgsm_c10", small | short))
    second = train(load_config("resnet18_stage2_c10", small | {"experiment": "c10_stage2"}))
    assert len(summary(second)) == 7
    third = train(load_config("resnet18_stage3_c10", small | {"experiment": "c10_stage3"}))

    frozen = small | {"lr": 0, "min_lr": 0, "warmup_lr": 0, "stop_epoch": 1}
    for stage, before in enumerate((checkpoint(first, "model_best.pth.tar"), checkpoint(second), checkpoint(third)), 2):
        folder = train(load_config(f"resnet18_stage{stage}_c10", frozen | {"experiment": f"frozen{stage}"}))
        start = checkpoint(folder)["state_dict"]["fc.weight"]
        assert torch.equal(start, before["state_dict_ema"]["fc.weight"])
        assert not torch.equal(start, before["state_dict"]["fc.weight"])
