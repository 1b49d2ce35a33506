import json
import signal
from unittest.mock import Mock

import pytest
import timm
import torch
from filelock import FileLock

from tests.support import CLASSES, NARROW, TINY_BACKBONE, checkpoint, same_tensors, summary, write_images
from timm_freq import FPCM, InputError, PixelModel
from timm_freq.adversarial import precision
from timm_freq.evaluation import weights_sha256
from timm_freq.models import label_names, read_provenance
from timm_freq.training import load_config, train
from timm_freq.training.recipe import packaged_recipes
from timm_freq.training.signals import Interrupted
from timm_freq.training.trainer import Trainer


def test_a_run_learns_and_exports_a_model_that_knows_its_training(run):
    folder = run(epochs=25, attack="n-fgsm", eps="2/255", opt="adamw", lr=0.02, img_size=8)
    assert summary(folder)[-1]["eval_robust_top1"] >= 70
    model = timm.create_model(f"local-dir:{folder / 'export'}", pretrained=True)
    provenance = read_provenance(model)
    assert (provenance.attack, provenance.eps, provenance.started_from) == ("n-fgsm", 2 / 255, None)
    assert label_names(model) == CLASSES
    assert (folder / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_the_best_full_size_epoch_is_exported_with_its_average(run, monkeypatch):
    monkeypatch.setattr(Trainer, "_validate", lambda self, epoch: (99, [90, 35, 50, 40][epoch]))
    folder = run(epochs=4, epoch_sizes=[16], model_ema=True)
    best = checkpoint(folder, "model_best.pth.tar")
    assert (best["epoch"], checkpoint(folder)["epoch"]) == (2, 3)
    exported = timm.create_model(f"local-dir:{folder / 'export'}", pretrained=True).state_dict()
    assert same_tensors(exported, best["state_dict_ema"])
    assert not same_tensors(exported, best["state_dict"])
    model = timm.create_model("fpcm_resnet18", **NARROW, checkpoint_path=folder / "model_best.pth.tar")
    assert same_tensors(exported, model.state_dict())


def crash():
    raise MemoryError


@pytest.mark.parametrize(
    "settings",
    [
        {"attack": "n-fgsm", "opt": "nmuon", "lr": 0.003, "amp": True, "model_ema": True, "epoch_sizes": [16]},
        {
            "objective": "trades",
            "drop": 0.2,
            "mixup": 1,
            "cutmix": 1,
            "aa": "rand-m9",
            "scale": [0.5, 1],
            "img_size": 16,
        },
        {"amp": True, "amp_dtype": "float16", "img_size": 8, "batch_size": 8, "grad_accum_steps": 2},
        {"attack": "las", "awp": True, "las_steps": [1, 2], "las_interval": 3, "las_lr": 0.1, "img_size": 16},
    ],
)
def test_resuming_is_bit_for_bit_after_signals_crashes_and_pauses(settings, run, monkeypatch):
    straight = run("straight", **settings)
    stops = {
        2: lambda: signal.raise_signal(signal.SIGINT),
        4: crash,
        5: lambda: signal.raise_signal(signal.SIGTERM),  # Between an epoch's last step and its validation.
        8: crash,
    }
    step = Trainer._train_step

    def step_then_stop(self, *arguments):
        step(self, *arguments)
        stops.pop(self.progress.step, lambda: None)()

    monkeypatch.setattr(Trainer, "_train_step", step_then_stop)
    folder, handler = straight.with_name("broken"), signal.getsignal(signal.SIGTERM)
    for error, saved_step, minutes in [(Interrupted, 2, 9), (MemoryError, 3, 0), (Interrupted, 5, 9)]:
        with pytest.raises(error):
            run("broken", resume="auto", save_minutes=minutes, **settings)
        assert checkpoint(folder)["progress"]["step"] == saved_step
    assert len(summary(run("broken", resume="auto", stop_epoch=1, **settings))) == 1
    with pytest.raises(MemoryError):
        run("broken", resume="auto", save_minutes=0, **settings)
    train(load_config(str(folder / "args.yaml"), {"resume": folder / "last.pth.tar"}))

    assert summary(folder) == summary(straight)
    assert same_tensors(checkpoint(folder)["state_dict"], checkpoint(straight)["state_dict"])
    assert repr(checkpoint(folder).get("task_state")) == repr(checkpoint(straight).get("task_state"))
    assert (folder / "export/model.safetensors").read_bytes() == (straight / "export/model.safetensors").read_bytes()
    assert signal.getsignal(signal.SIGTERM) == handler


def test_the_attack_sees_the_scheduled_cutoff_and_validation_the_resting_one(run, monkeypatch):
    seen, forward = [], FPCM.forward

    def recording(self, x):
        seen.append((len(x), self.cutoff.item()))
        return forward(self, x)

    monkeypatch.setattr(FPCM, "forward", recording)
    folder = run(validation_batch_size=10)
    calls = 5 * 2 * 4  # An epoch's steps, times the attack's pass and the loss's, times the layers.
    assert [beta for batch, beta in seen if batch == 16] == [5 / 16] * calls + [1 / 8] * calls
    assert {beta for batch, beta in seen if batch not in (1, 16)} == {1 / 8}  # One image is a probe of the graph.

    seen.clear()
    tuned = run("tuned", model=f"local-dir:{folder / 'export'}", lr=0, warmup_lr=0)
    assert {beta for _, beta in seen} == {1 / 8}
    assert torch.equal(*(checkpoint(each, "model_best.pth.tar")["state_dict"]["fc.weight"] for each in (folder, tuned)))
    first, second = (timm.create_model(f"local-dir:{each / 'export'}", pretrained=True) for each in (folder, tuned))
    assert read_provenance(second).started_from == f"sha256:{weights_sha256(PixelModel(first))}"


def test_a_fine_tuning_run_resumes_without_its_first_weights(run):
    start = run(epochs=1) / "export/model.safetensors"
    config = run("tuned", initial_checkpoint=start, stop_epoch=1) / "export/config.json"
    origin = json.loads(config.read_text())["timm_freq"]["started_from"]
    start.unlink()
    assert len(summary(run("tuned", initial_checkpoint=start, resume="auto"))) == 2
    assert json.loads(config.read_text())["timm_freq"]["started_from"] == origin


def test_a_pause_before_full_size_exports_the_best_so_far_at_its_own_size(run):
    model = timm.create_model(f"local-dir:{run(epoch_sizes=[16], stop_epoch=1) / 'export'}", pretrained=True)
    assert (model.pretrained_cfg["input_size"], read_provenance(model).resolution) == ((3, 16, 16), [16, 16])


def test_a_run_never_overwrites_another(run):
    folder = run(epochs=1)
    before = {path: path.read_bytes() for path in folder.rglob("*.*")}
    for overrides, message in [
        ({}, "holds another run's files"),
        ({"resume": "auto", "lr": 0.5}, "lr was 0.1 and is now 0.5"),
        ({"resume": folder / "model_best.pth.tar"}, "--initial-checkpoint"),
        ({"resume": folder / "absent"}, "no checkpoint"),
    ]:
        with pytest.raises(InputError, match=message):
            run(epochs=1, **overrides)
    with pytest.raises(InputError, match="resumes in its own folder"):
        run("fork", epochs=1, resume=folder / "last.pth.tar")
    with FileLock(folder / ".lock"), pytest.raises(InputError, match="another process"):
        run(epochs=1, resume="auto")
    assert all(path.read_bytes() == content for path, content in before.items() if path.name != ".lock")


def test_a_truncated_checkpoint_is_named(run):
    last = run(stop_epoch=1) / "last.pth.tar"
    last.write_bytes(last.read_bytes()[:5000])
    with pytest.raises(InputError, match=r"last\.pth\.tar is truncated"):
        run(resume="auto")


def test_a_diverged_step_does_not_reach_the_checkpoint(run, tmp_path):
    with pytest.raises(InputError, match="lower --lr"):
        run(lr=1e30, save_minutes=0)
    assert all(tensor.isfinite().all() for tensor in checkpoint(tmp_path / "run")["state_dict"].values())


def test_a_run_that_diverges_still_exports_its_best_epoch(run, tmp_path):
    with pytest.raises(InputError, match="not finite"):
        run(sched="multistep", decay_milestones=[1], decay_rate=1e30)
    assert read_provenance(timm.create_model(f"local-dir:{tmp_path / 'run/export'}", pretrained=True)).epoch == 0


@pytest.mark.parametrize("recipe", packaged_recipes())
def test_packaged_recipes_take_real_steps(recipe, run, tmp_path):
    narrow = {"wrn": {"depth": 10, "width": 1}, "gas": {}, "glp": TINY_BACKBONE}.get(recipe[:3], NARROW)
    quick = {"batch_size": 40, "epoch_sizes": [8], "awp_warmup_epochs": 0, "stop_epoch": 1, "initial_checkpoint": ""}
    if recipe == "glp":  # test_stages.py covers the stage before this one.
        quick |= {"epoch_sizes": [], "img_size": 32, "stream_recipe": ""}
    if not load_config(recipe).dataset:
        quick |= {"dataset": "", "data_dir": write_images(tmp_path / "pictures", 30), "pretrained": False}
    folder = run(recipe=recipe, model_kwargs=narrow, epochs=load_config(recipe).epochs, **quick)
    assert checkpoint(folder)["progress"]["step"] == 2
    assert 0 < summary(folder)[0]["train_loss"] < 10


@pytest.mark.parametrize("objective", ["ce", "trades", "mart"])
@pytest.mark.parametrize(("attack", "norm"), [("n-fgsm", "linf"), ("pgd", "l2"), ("las", "l2"), ("las", "linf")])
def test_attacks_and_objectives_combine_with_awp(attack, norm, objective, run):
    method = {"attack": attack, "norm": norm, "eps": 0.03, "objective": objective, "awp": True, "las_steps": [2]}
    (row,) = summary(run(batch_size=40, epoch_sizes=[8], stop_epoch=1, **method))
    assert 0 < row["train_loss"] < 10
    assert row.get("train_las_steps") == (2 if attack == "las" else None)


def test_a_collapse_is_reported_and_never_becomes_the_best(run, monkeypatch, caplog):
    monkeypatch.setattr(Trainer, "_validate", lambda self, epoch: [(70, 40), (90, 2)][epoch])
    assert checkpoint(run(attack="fgsm", eval_metric="top1", epoch_sizes=[16]), "model_best.pth.tar")["epoch"] == 0
    assert "catastrophic overfitting. Epoch 1 stays the best" in caplog.text


def test_a_stock_timm_model_exports_with_the_size_it_trained_on(run):
    folder = run(model="test_resnet", model_kwargs={}, attack="none", epochs=1)
    cfg = json.loads((folder / "export/config.json").read_text())["pretrained_cfg"]
    assert (cfg["input_size"], cfg["crop_pct"]) == ([3, 32, 32], 1.0)


def test_a_constant_guess_is_not_the_best_epoch_however_robust(run, monkeypatch, caplog):
    monkeypatch.setattr(Trainer, "_validate", lambda self, epoch: [(10, 10), (60, 3)][epoch])
    run(img_size=8, stop_epoch=1)
    assert "commonest class" in caplog.text
    assert checkpoint(run(img_size=8, resume="auto"), "model_best.pth.tar")["epoch"] == 1


def test_training_further_keeps_the_models_threat(run):
    first = run(epochs=1, img_size=8, norm="l2", eps=0.5)
    second = load_config(str(run("more", epochs=1, img_size=8, model=f"local-dir:{first / 'export'}") / "args.yaml"))
    assert (second.norm, second.eps) == ("l2", 0.5)


def test_a_run_that_never_fitted_in_memory_frees_its_name(run, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(torch.cuda.OutOfMemoryError):
        patch.setattr(Trainer, "_train_step", Mock(side_effect=torch.cuda.OutOfMemoryError))
        run()
    assert len(summary(run(epochs=1, img_size=8))) == 1


@pytest.mark.parametrize("native", [True, False])
def test_precision_follows_the_hardware_and_stays_when_the_run_moves(native, run, monkeypatch):
    monkeypatch.setattr(precision, "has_native_bfloat16", lambda device: native)
    assert checkpoint(run(stop_epoch=1))["config"]["amp"] is native
    monkeypatch.setattr(precision, "has_native_bfloat16", lambda device: not native)
    resumed = checkpoint(run(resume="auto"))
    assert (resumed["config"]["amp"], resumed["epoch"]) == (native, 1)


def test_bfloat16_keeps_away_from_maps_one_pixel_wide(run, monkeypatch):
    monkeypatch.setattr(precision, "has_native_bfloat16", lambda device: True)
    small = {"model": "fpcm_resnet18_224", "epoch_sizes": [16], "stop_epoch": 1}
    assert checkpoint(run(**small))["config"]["amp"] is False
    with pytest.raises(InputError, match=r"at 16 px.*gradients are wrong"):
        run("forced", amp=True, **small)
