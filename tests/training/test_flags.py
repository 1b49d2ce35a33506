"""timm's flags have timm's meanings."""

import copy
import sys
from importlib.machinery import ModuleSpec
from unittest.mock import MagicMock

import pytest
import timm
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from tests.support import checkpoint, interior_images, linear_model, same_tensors, summary
from timm_freq import InputError
from timm_freq.training import TrainConfig, load_config
from timm_freq.training.defaults import fill_defaults
from timm_freq.training.trainer import Trainer
from timm_freq.training.updater import Updater
from timm_freq.training.world import World

QUICK = {"epochs": 1, "img_size": 8}


def exported(folder):
    return timm.create_model(f"local-dir:{folder / 'export'}", pretrained=True)


def updated(model, batches, **settings):
    model = copy.deepcopy(model)
    config = TrainConfig(attack="fgsm", lr=0.1, warmup_epochs=0, **settings)
    Updater(config, model, 1, World(torch.device("cpu"))).update(batches, 0)
    return model.model[1].weight


def test_accumulated_batches_make_the_step_of_one_large_batch():
    model, images, labels = linear_model(4), interior_images(8), torch.arange(8) % 4
    halves = list(zip(images.chunk(2), labels.chunk(2), strict=True))
    torch.testing.assert_close(updated(model, halves), updated(model, [(images, labels)]))
    assert not torch.allclose(updated(model, halves), updated(model, halves[:1]))


def test_a_loss_scaled_step_is_the_float32_one():
    model, batch = linear_model(4), (interior_images(8), torch.arange(8) % 4)
    expected = updated(model, [batch], eps=0, clip_grad=0.1)
    model.amp_dtype = torch.float16
    torch.testing.assert_close(updated(model, [batch], eps=0, clip_grad=0.1), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("flag", [{"grad_checkpointing": True}, {"torchcompile": "eager"}])
def test_memory_and_speed_flags_leave_the_parameters_alone(flag, run):
    settings = QUICK | {"awp": True, "attack": "n-fgsm", "batch_size": 40, "amp": False}
    plain, flagged = (
        dict(exported(run(name, **settings, **extra)).named_parameters()) for name, extra in (("a", {}), ("b", flag))
    )
    torch.testing.assert_close(flagged, plain)


@pytest.mark.parametrize(("attack", "objective"), [("fgsm", "ce"), ("pgd", "trades"), ("las", "mart")])
def test_mixing_smoothing_accumulation_and_checkpointing_work_together(attack, objective, run):
    extras = {"mixup": 1, "cutmix": 1, "smoothing": 0.1, "grad_accum_steps": 2, "grad_checkpointing": True}
    folder = run(attack=attack, objective=objective, awp=True, las_steps=[1], drop_path=0.1, **QUICK, **extras)
    assert checkpoint(folder)["progress"]["step"] == 80 // 32
    assert 0 < summary(folder)[0]["train_loss"] < 10


def test_layer_decay_slows_the_early_layers(run):
    groups = checkpoint(run(layer_decay=0.5, sched="constant", **QUICK))["optimizer"]["param_groups"]
    assert sorted({group["lr"] for group in groups})[-3:] == pytest.approx([0.025, 0.05, 0.1])


def test_preprocessing_flags_travel_with_the_model(run):
    flags = {"input_size": [1, 16, 24], "mean": [0.4], "std": [0.3], "crop_pct": 0.9, "interpolation": "bilinear"}
    cfg = exported(run(epochs=1, **flags)).pretrained_cfg
    assert {key: list(cfg[key]) if isinstance(value, list) else cfg[key] for key, value in flags.items()} == flags


def test_a_grafted_run_learns_its_gates_and_can_be_continued(run):
    settings = {"model": "test_resnet", "model_kwargs": {}, "add_fpcm": True, "epochs": 1}
    folder = run(**settings)
    model = exported(folder)
    assert model.pretrained_cfg["architecture"] == "fpcm_graft"
    assert model.layer1.fpcm.gate.bias.abs().max() > 0
    again = run("again", initial_checkpoint=folder / "last.pth.tar", lr=0, warmup_lr=0, **settings)
    assert torch.equal(exported(again).layer1.fpcm.gate.bias, model.layer1.fpcm.gate.bias)


def test_history_keeps_the_best_epochs_and_milestones(run, monkeypatch):
    monkeypatch.setattr(Trainer, "_validate", lambda self, epoch: (99, [30, 50, 40, 35][epoch]))
    folder = run(epochs=4, img_size=8, checkpoint_hist=2, save_epochs=[1])
    assert sorted(path.name for path in folder.glob("*-*.tar")) == [
        "checkpoint-1.pth.tar",
        "checkpoint-2.pth.tar",
        "milestone-1.pth.tar",
    ]


def test_args_yaml_reruns_the_run(run, cli):
    folder = run(batch_size=None, **QUICK)
    assert load_config(str(folder / "args.yaml")).batch_size == 10
    assert cli("train", "-c", folder / "args.yaml", "--experiment", "again")[0] == 0
    assert same_tensors(checkpoint(folder.with_name("again"))["state_dict"], checkpoint(folder)["state_dict"])


def test_defaults_follow_the_input_size_and_the_start():
    small = fill_defaults(TrainConfig(), side=32, train_images=49_000, ranks=1)
    assert (small.batch_size, small.lr, small.eps, small.crop_padding, small.scale) == (128, 0.1, 8 / 255, 4, ())
    large = fill_defaults(TrainConfig(pretrained=True, opt="adamw"), side=224, train_images=90, ranks=1)
    assert (large.batch_size, large.lr, large.eps, large.crop_padding, large.scale) == (10, 1e-3, 4 / 255, 0, (0.5, 1))
    assert fill_defaults(large, side=224, train_images=90, ranks=1) == large


def test_trackers_get_each_epochs_row_across_a_resume(run, monkeypatch):
    wandb = MagicMock(__spec__=ModuleSpec("wandb", None))
    monkeypatch.setitem(sys.modules, "wandb", wandb)
    settings = {"img_size": 8, "log_wandb": True, "log_tensorboard": True, "resume": "auto"}
    run(stop_epoch=1, **settings)
    folder = run(**settings)
    losses = [row["train_loss"] for row in summary(folder)]
    events = EventAccumulator(str(folder / "tensorboard")).Reload().Scalars("train_loss")
    assert [event.value for event in events] == pytest.approx(losses)
    assert [call.args[0]["train_loss"] for call in wandb.init.return_value.log.call_args_list] == losses
    assert len({call.kwargs["id"] for call in wandb.init.call_args_list}) == 1


def test_a_missing_tracker_is_named_before_any_work(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "wandb", None)
    with pytest.raises(InputError, match="pip install wandb"):
        run(log_wandb=True)
