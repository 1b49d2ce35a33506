import copy
import random

import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn
from torch.nn.utils import prune

from timm_freq import PixelModel
from timm_freq.adversarial import folded, winograd
from timm_freq.training import TrainConfig
from timm_freq.training.updater import Updater
from timm_freq.training.world import World


@pytest.fixture(autouse=True)
def in_several_pieces(winograd_everywhere, monkeypatch):
    monkeypatch.setattr(winograd, "_TILES_AT_ONCE", 20)


def uses_the_method(work):
    with torch.profiler.profile() as profile:
        work()
    return any(event.name == "_Convolve" for event in profile.events())


def distance(ours, theirs):
    return (ours - theirs).norm() / theirs.norm()


@pytest.mark.parametrize("seed", range(30))
def test_values_and_gradients_are_those_of_a_float64_convolution(seed):
    draw = random.Random(seed)
    torch.manual_seed(seed)
    batch, inputs, outputs, height, width = (draw.randint(1, most) for most in (9, 20, 20, 14, 14))
    x = torch.randn(batch, height, width, inputs).permute(0, 3, 1, 2)
    leaves = [each.requires_grad_() for each in (x, torch.randn(outputs, inputs, 3, 3), torch.randn(outputs))]
    x, weight, bias = leaves
    ours = winograd.Convolution(weight, bias)(x)
    theirs = F.conv2d(x.double(), weight.double(), bias.double(), padding=1)
    grad = torch.randn(theirs.shape)
    assert ours.grad_fn.name() == "_ConvolveBackward"
    assert distance(ours, theirs) < 1e-5
    for found, expected in zip(*(torch.autograd.grad(y, leaves, grad) for y in (ours, theirs)), strict=True):
        assert distance(found, expected) < 1e-5


@pytest.mark.parametrize(
    "options", [{"stride": 2}, {"dilation": 2}, {"groups": 2}, {"padding": 0}, {"padding_mode": "reflect"}, "pruned"]
)
def test_other_convolutions_are_left_alone(options):
    conv = nn.Conv2d(4, 4, 3, **{"padding": 1} | ({} if options == "pruned" else options))
    if options == "pruned":
        prune.random_unstructured(conv, "weight", 0.5)
    model = PixelModel(conv, (0,), (1,))
    with winograd.fast_convolutions(model):
        assert not uses_the_method(lambda: model(torch.rand(2, 4, 8, 8).to(memory_format=torch.channels_last)))


def test_a_contiguous_map_stays_so_for_networks_that_flatten_it_with_view():
    assert winograd.Convolution(torch.rand(8, 8, 3, 3), None)(torch.rand(2, 8, 8, 8)).is_contiguous()


@pytest.mark.parametrize("options", [{"channels": (8, 8, 16, 16)}, {"depth": 10, "width": 1}])
def test_an_attack_gets_the_plain_models_gradient(options):
    model = PixelModel(timm.create_model("fpcm_wrn28_10" if "depth" in options else "fpcm_resnet18", **options)).eval()
    model.to(memory_format=torch.channels_last)
    x = torch.rand(3, 3, 18, 22, requires_grad=True)
    (expected,) = torch.autograd.grad(model(x).square().sum(), x)
    with folded(model, x):
        assert uses_the_method(lambda: model(x).square().sum().backward())
    assert distance(x.grad, expected) < 1e-3
    assert not uses_the_method(lambda: model(x))


@pytest.mark.parametrize(
    ("settings", "checkpointing"),
    [
        ({"attack": "nfgsm"}, False),
        ({"attack_steps": 1, "objective": "trades", "awp": True, "awp_warmup_epochs": 0}, False),
        ({"attack_steps": 1}, True),
    ],
)
def test_a_training_step_gets_the_plain_gradients(settings, checkpointing, monkeypatch):
    torch.manual_seed(0)
    start = timm.create_model("fpcm_resnet18", channels=(8, 8, 16, 16), act_layer="silu")
    start.set_grad_checkpointing(checkpointing)
    batch, gradients = (torch.rand(6, 3, 16, 16), torch.arange(6)), []
    for fast in (True, False):
        monkeypatch.setattr(winograd, "has_slow_convolutions", lambda device, fast=fast: fast)
        model = PixelModel(copy.deepcopy(start).to(memory_format=torch.channels_last))
        updater = Updater(TrainConfig(**settings), model, 10, World(torch.device("cpu")))
        torch.manual_seed(0)
        assert uses_the_method(lambda updater=updater: updater.update([batch], 1)) == fast
        gradients.append(torch.cat([weight.grad.flatten() for weight in model.parameters()]))
    assert distance(*gradients) < 1e-3
