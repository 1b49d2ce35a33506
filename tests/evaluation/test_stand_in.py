import pytest
import torch
from pyautoattack import AutoAttack

from tests.support import interior_images, linear_model
from timm_freq import PixelModel, Threat
from timm_freq.adversarial import winograd
from timm_freq.evaluation.stages import Stage
from timm_freq.evaluation.stand_in import Refereed, stand_in


@pytest.fixture
def problem(monkeypatch):
    """A small network with a convolution that the method takes, and images near its boundaries."""
    monkeypatch.setattr(winograd, "has_slow_convolutions", lambda device: True)
    for name, value in (("_CHANNELS", range(4, 99)), ("_FEWEST_TILES", 0), ("_LEAST_FILL", 0)):
        monkeypatch.setattr(winograd, name, value)
    torch.manual_seed(0)
    nn = torch.nn
    layers = nn.Conv2d(3, 4, 1), nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4), nn.Tanh(), nn.Flatten()
    network = nn.Sequential(*layers, nn.Linear(64, 4)).eval().requires_grad_(False)
    network[2].running_var.uniform_(0.05, 0.2)
    images = 0.3 + 0.4 * torch.rand(24, 3, 4, 4)
    network[-1].bias -= network(images).mean(0)
    model = PixelModel(network, (0,), (1,)).to(memory_format=torch.channels_last)
    return model, images, model(images).argmax(1)


@pytest.mark.parametrize("name", ["apgd-ce", "apgd-t", "fab-t", "square"])
def test_each_attack_leaves_the_references_survivors(problem, name, monkeypatch):
    model, images, labels = problem
    suite = AutoAttack(model, eps=0.01, seed=1, version="standard")
    suite.attacks_to_run = [name]
    suite.apgd_targeted.n_target_classes = suite.fab.n_target_classes = 3
    expected = suite.run_standard_evaluation(images, labels)[1] == labels
    assert 3 < expected.sum() < 21

    plans, plan = [], winograd._plan
    monkeypatch.setattr(winograd, "_plan", lambda *shape: plans.append(shape) or plan(*shape))
    examples, warnings = Stage(name, Threat(eps=0.01), 4).run(model, images, labels, 1)
    assert len(plans) > 100
    assert warnings == []
    assert torch.equal(model(examples).argmax(1) == labels, expected)


def test_a_close_call_gets_the_models_own_logits_and_gradient():
    logits = torch.tensor([[5.0, 1.0], [5.0, 4.999], [-9e4, -9e4 + 1], [0.0, 0.0], [torch.nan, 1.0]]).requires_grad_()
    refereed = Refereed(fast=lambda x: 1 * x, model=lambda x: 2 * x.flip(1).nan_to_num())(logits)
    assert torch.equal(refereed[0], logits[0])
    assert torch.equal(refereed[1:], 2 * logits[1:].flip(1).nan_to_num())
    refereed[:2].sum().backward()
    assert logits.grad[:2].tolist() == [[1, 1], [2, 2]]


def test_the_model_itself_is_searched_where_the_method_gains_nothing(problem, monkeypatch):
    with stand_in(linear := linear_model(3), interior_images(2)) as searched:
        assert searched is linear
    monkeypatch.setattr(winograd, "has_slow_convolutions", lambda device: False)
    with stand_in(*problem[:2]) as searched:
        assert searched is problem[0]
