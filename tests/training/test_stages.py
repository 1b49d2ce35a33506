"""GLP's stages, and training a head alone."""

import signal

import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

from tests.support import NARROW, TINY_BACKBONE, checkpoint, same_tensors, summary, write_images
from timm_freq import InputError, PixelModel
from timm_freq.data import open_collection, pixel_transform
from timm_freq.layers import EntropyFilter
from timm_freq.models import FPCMResNet, read_seen_images
from timm_freq.training import load_config, train
from timm_freq.training.trainer import Trainer


@pytest.fixture
def run(tmp_path):
    pictures = write_images(tmp_path / "pictures", count=5)
    (tmp_path / "gas.yaml").write_text("{model: gas_net, img_size: 32, attack: none, val_attack: false, epochs: 1}")

    def run(experiment, recipe="glp", **overrides):
        settings = {"data_dir": pictures, "output": tmp_path, "experiment": experiment, "device": "cpu", "epochs": 2}
        if recipe == "glp":
            settings |= {"pretrained": False, "model_kwargs": TINY_BACKBONE, "stream_recipe": tmp_path / "gas.yaml"}
        return train(load_config(recipe, settings | {"img_size": 32} | overrides))

    return run


def tensors(folder):
    return load_file(folder / "export/model.safetensors")


def test_one_command_trains_the_stream_and_then_only_the_head(run, tmp_path):
    joint, stream = tensors(run("run", model_ema=True, hflip=0)), tensors(tmp_path / "run-stream")
    torch.manual_seed(42)
    first = timm.create_model("glp_net", num_classes=3, **TINY_BACKBONE).state_dict()
    assert stream["gas.norm.num_batches_tracked"] > 0
    for key, tensor in joint.items():  # Batch norm's statistics are among these.
        assert torch.equal(tensor, (stream if key.startswith("gas.") else first)[key]) != key.startswith("head.")
    assert checkpoint(tmp_path / "run-stream")["config"]["hflip"] == 0
    assert "eval_robust_top1" not in summary(tmp_path / "run")[0]


def test_a_paused_run_resumes_to_the_same_head_without_training_the_stream_again(run, tmp_path):
    straight = run("straight")
    run("paused", stop_epoch=1)
    written = (tmp_path / "paused-stream/export/model.safetensors").stat().st_mtime_ns
    assert same_tensors(checkpoint(run("paused", resume="auto"))["state_dict"], checkpoint(straight)["state_dict"])
    assert (tmp_path / "paused-stream/export/model.safetensors").stat().st_mtime_ns == written


def test_a_run_stopped_in_its_first_stage_says_how_to_finish_both(run, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt, match="--experiment run --resume auto"):
        step = Trainer._train_step
        patch.setattr(
            Trainer, "_train_step", lambda *arguments: step(*arguments) or signal.raise_signal(signal.SIGTERM)
        )
        run("run")
    assert same_tensors(tensors(run("run", resume="auto")), tensors(run("straight")))


def test_a_given_stream_brings_its_training_images_and_the_result_trains_on_under_attack(run, tmp_path):
    other = write_images(tmp_path / "other", count=5, seed=1)
    stream = run("stream", "gas", data_dir=other, epochs=1)
    joint = f"local-dir:{run('joint', stream_from=f'local-dir:{stream}/export')}/export"
    assert not (tmp_path / "joint-stream").exists()
    assert len(read_seen_images(timm.create_model(joint)).trained) == 2 * 12
    tuned = tensors(run("tuned", "finetune", model=joint, epochs=1, attack_steps=1))
    for key in ("gas.conv1.weight", "local.conv1.weight"):
        assert not torch.equal(tuned[key], tensors(tmp_path / "joint")[key])


def test_features_are_computed_once_and_give_the_whole_models_gradient(run, tmp_path, monkeypatch):
    counts, forward = [], FPCMResNet.forward_features
    monkeypatch.setattr(FPCMResNet, "forward_features", lambda self, x: counts.append(len(x)) or forward(self, x))
    plain = {"model_kwargs": NARROW, "head_only": True, "attack": "none", "batch_size": 12, "sched": "constant"}
    plain |= {"lr": 0.5, "weight_decay": 0, "warmup_epochs": 0, "epochs": 3, "save_epochs": [1], "amp": False}
    folder = run("run", None, **plain)
    assert sum(counts) == 1 + 15  # The first only tries the input size.

    torch.manual_seed(42)
    model = timm.create_model("fpcm_resnet18", num_classes=3, **NARROW).eval()
    images = open_collection("", str(tmp_path / "pictures")).load("train").checked()
    images = images.select(images.among(read_seen_images(timm.create_model(f"local-dir:{folder}/export")).trained))
    transform = pixel_transform(timm.data.resolve_data_config(model=model))
    pixels = torch.stack([transform(images.source.read(index)) for index in images.indices.tolist()]) / 255
    F.cross_entropy(PixelModel(model)(pixels), images.labels).backward()
    expected = model.fc.weight - 0.5 * (1 + 0.9) * model.fc.weight.grad  # Nesterov's first step.
    torch.testing.assert_close(checkpoint(folder, "milestone-1.pth.tar")["state_dict"]["fc.weight"], expected)


def test_the_filter_sees_pixels_under_other_statistics(run, monkeypatch):
    seen, forward = [], EntropyFilter.forward
    monkeypatch.setattr(EntropyFilter, "forward", lambda self, x: seen.append(forward(self, x)) or seen[-1])
    folder = run("run", "gas", epochs=1, mean=[0.9], std=[0.01])
    assert all(0 <= pixels.min() <= pixels.max() <= 1 for pixels in seen)
    assert timm.create_model(f"local-dir:{folder}/export").gas.filter.std == [0.01] * 3


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"attack": "pgd"}, "add --attack none"),
        ({"mixup": 0.2}, "cannot use mixup"),
        ({"eval_metric": "robust_top1"}, "needs --val-attack"),
        ({"batch_size": 64}, "lower -b"),
        ({"opt": "adamx"}, "cannot set up"),
        ({"model": "test_resnet", "model_kwargs": {}}, "no global stream to fill"),
    ],
)
def test_impossible_stages_are_refused_before_any_training(overrides, message, run, tmp_path):
    with pytest.raises(InputError, match=message):
        run("run", **overrides)
    assert not list(tmp_path.glob("run*"))
