"""timm's own model tests, run on our models: `make test-timm`, and `make test-slow` for the full-size WRNs.

The tests are called one by one because timm's own collection skips some for models outside its own modules.
"""

import functools
import importlib.util
import inspect
import os
import warnings
from pathlib import Path

import pytest
import timm
import torch

import timm_freq  # noqa: F401  # Registers the models before timm's tests list them.

os.environ.pop("GITHUB_ACTIONS", None)  # With it set, timm leaves several tests out.
spec = importlib.util.spec_from_file_location("timm_tests", Path(os.environ["TIMM_SOURCE"], "tests/test_models.py"))
suite = importlib.util.module_from_spec(spec)
with warnings.catch_warnings():
    warnings.simplefilter("ignore", pytest.PytestUnknownMarkWarning)
    spec.loader.exec_module(suite)

EVERY_MODEL = [
    "test_model_forward",
    "test_model_backward",
    "test_model_default_cfgs",
    "test_model_forward_torchscript",
    "test_model_forward_features",
    "test_model_forward_intermediates",
    "test_model_forward_intermediates_features",
    "test_prune_intermediate_layers_contract",
    "test_model_forward_fx",
    "test_model_backward_fx",
    "test_model_forward_fx_torchscript",
]
WITH_WEIGHTS = ["test_model_load_pretrained", "test_model_features_pretrained"]
WRNS = timm.list_models("fpcm_wrn*")
GRAFTS = ["fpcm_graft", "fpcm_resnet18_224", "fpcm_resnet50_224"]
STREAMS = ["gas_net", "glp_net", "glp_resnet18", "glp_inception_v3"]


def parameters(test):
    return {mark.args[0]: mark.args[1] for mark in getattr(test, "pytestmark", []) if mark.name == "parametrize"}


def run(check, name, arguments, monkeypatch):
    monkeypatch.setattr(suite, "create_model", functools.partial(timm.create_model, **arguments))
    test = getattr(suite, check)
    values = {"model_name": name, "batch_size": parameters(test).get("batch_size", [1])[0], "cfg_device": "meta"}
    try:
        test(**{key: values[key] for key in inspect.signature(test).parameters})
    except pytest.skip.Exception as skip:
        pytest.fail(f"timm skipped {check}: {skip}")


def test_no_test_that_timm_would_run_is_left_out():
    collected = {
        name
        for name, test in vars(suite).items()
        if name.startswith("test_") and any("fpcm_" in model for model in parameters(test).get("model_name", []))
    }
    assert collected == {*EVERY_MODEL, *WITH_WEIGHTS}


@pytest.mark.parametrize("check", EVERY_MODEL)
@pytest.mark.parametrize("fpcm", [True, False])
@pytest.mark.parametrize("name", ["fpcm_resnet18", *WRNS])
def test_model(name, fpcm, check, monkeypatch):
    run(check, name, {"fpcm": fpcm} | ({"depth": 16, "width": 1} if name in WRNS else {}), monkeypatch)


@pytest.mark.parametrize("check", EVERY_MODEL)
@pytest.mark.parametrize("name", GRAFTS)
def test_graft(name, check, monkeypatch):
    run(check, name, {"layers": (1, 1, 1, 1)}, monkeypatch)


@pytest.mark.parametrize("check", EVERY_MODEL)
@pytest.mark.parametrize("name", STREAMS[:3])
def test_stream(name, check, monkeypatch):
    run(check, name, {} if name == "gas_net" else {"backbone_args": {"layers": (1, 1, 1, 1)}}, monkeypatch)


def test_glp_net_takes_its_backbones_weights_and_says_what_is_new(caplog):
    x = torch.randn(1, 3, 64, 64)
    model = timm.create_model("glp_net", backbone="resnet18.a1_in1k", pretrained=True).eval()
    backbone = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    torch.testing.assert_close(model.forward_features(x)[:, :512], backbone.forward_features(x))
    assert "its global stream and its head are untrained" in caplog.text


@pytest.mark.parametrize("name", ["fpcm_graft", "fpcm_resnet18_224"])
def test_a_pretrained_graft_has_its_backbones_logits(name):
    x = torch.randn(1, 3, 64, 64)
    grafted, backbone = (timm.create_model(each, pretrained=True).eval() for each in (name, "resnet18.a1_in1k"))
    torch.testing.assert_close(grafted(x), backbone(x), rtol=0, atol=1e-5)


@pytest.mark.parametrize("check", WITH_WEIGHTS)
@pytest.mark.parametrize("name", timm.list_pretrained(["fpcm_*", "gas_*", "glp_*"]))
def test_pretrained(name, check, monkeypatch):
    run(check, name, {}, monkeypatch)


@pytest.mark.slow
@pytest.mark.parametrize("check", EVERY_MODEL)
@pytest.mark.parametrize("name", [*WRNS, *GRAFTS, *STREAMS[2:]])
def test_full_size(name, check, monkeypatch):
    run(check, name, {}, monkeypatch)
