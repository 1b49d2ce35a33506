import json
import sys

import ablation
import downstream
import numpy as np
import pytest
import report
import study
import timm
import torch
from scipy import stats
from tables import paired_gain

from tests.support import NARROW, write_images
from timm_freq import PixelModel, Threat
from timm_freq.data import open_collection
from timm_freq.models import open_model


def test_with_two_variants_the_interval_is_the_paired_t_tests():
    scores = np.random.default_rng(0).normal(40, 1, (2, 5))
    low, high = stats.ttest_rel(*scores).confidence_interval()
    assert report.half_width(scores, 5) == pytest.approx((high - low) / 2)


@pytest.mark.parametrize("pairs", [1, 3])
def test_the_intervals_cover_the_true_difference_19_times_in_20(pairs):
    rng, covered = np.random.default_rng(0), 0
    for _ in range(2000):
        seeds = rng.normal(0, 5, 3)
        scores = np.array([[0], [1], [3]]) + seeds + rng.normal(0, 1, (3, 3))
        one_more = 2 + seeds[0] + rng.normal()
        found = (scores[1] - scores[0]).mean() if pairs == 3 else one_more - scores[1, 0]
        covered += abs(found - 1) < report.half_width(scores, pairs)
    assert covered / 2000 == pytest.approx(0.95, abs=0.02)


def test_a_paired_gain_counts_only_the_images_that_changed():
    assert paired_gain("1100" * 25, "1100" * 25) == "+0.0 (+0.0 to +0.0)"
    assert paired_gain("1110" * 25, "1100" * 25) == "+25.0 (+16.5 to +33.5)"


def test_the_variants_of_one_seed_start_from_the_same_weights():
    states = []
    for run in (run for run in ablation.RUNS if run.endswith("-0")):
        torch.manual_seed(0)
        state = timm.create_model("fpcm_resnet18", **ablation.settings(run)["model_kwargs"]).state_dict()
        states.append(torch.cat([tensor.flatten() for name, tensor in state.items() if ".fpcm." not in name]))
    assert len(states) == 8
    assert all(torch.equal(states[0], state) for state in states)


def test_the_ablation_trains_scores_and_then_keeps_its_result(fake_cifar, tmp_path, monkeypatch):
    quick = {"model_kwargs": NARROW, "epochs": 1, "batch_size": 40, "decay_epochs": 0.5}
    monkeypatch.setattr(ablation, "settings", lambda run: quick)
    monkeypatch.setattr(study, "keep_freed_memory", lambda: None)
    monkeypatch.setattr(study.logging, "basicConfig", lambda **_: None)
    flags = ["--data-dir", str(fake_cifar), "--output", str(tmp_path / "out"), "--runs", "beta4-0"]
    monkeypatch.setattr(sys, "argv", ["ablation.py", *flags])
    study.main("ablation", "", ablation.RUNS, ablation.measure)
    study.main("ablation", "", ablation.RUNS, None)
    result = json.loads((tmp_path / "out/results/beta4-0.json").read_bytes())
    model = PixelModel(open_model(f"local-dir:{tmp_path / 'out/beta4-0/export'}")).eval()
    images, labels = next(iter(open_collection("torch/cifar10", str(fake_cifar)).load("test").batches(40)))
    assert result["clean"] == pytest.approx(100 * (model(images).argmax(1) == labels).float().mean().item())
    assert result["pgd"] <= result["clean"]


def test_a_downstream_trial_needs_no_test_image_and_scores_by_class_name(tmp_path, monkeypatch):
    write_images(tmp_path / "data/train", 20)
    write_images(tmp_path / "data/val", 3, seed=1)
    (tmp_path / "classes.txt").write_text("red\nblue\n")
    quick = {"model": "fpcm_resnet18", "model_kwargs": NARROW, "pretrained": False, "img_size": 16, "epochs": 4}
    monkeypatch.setattr(downstream, "CLASSES", str(tmp_path / "classes.txt"))
    monkeypatch.setattr(downstream, "TRIALS", {"quick": quick | {"lr": 0.02, "eval_metric": "top1"}})
    result = downstream.measure("quick", tmp_path / "data", tmp_path / "run")
    assert (result["split"], result["clean"], result["pgd"]) == ("val", "111111", "111111")
    model = open_model(f"local-dir:{tmp_path / 'run/export'}")
    images = open_collection("", str(write_images(tmp_path / "other", 2, ("blue", "red"), seed=2))).load("train")
    assert downstream.masks(model, images, Threat(eps=0.9)) == {"clean": "1111", "pgd": "0000"}
