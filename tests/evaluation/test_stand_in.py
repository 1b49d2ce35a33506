from contextlib import contextmanager

import pytest
import torch
from pyautoattack import AutoAttack

from timm_freq import PixelModel, Threat
from timm_freq.adversarial import winograd
from timm_freq.evaluation import stand_in
from timm_freq.evaluation.stages import Stage
from timm_freq.evaluation.stand_in import attack_stand_in


@pytest.fixture
def problem(winograd_everywhere):
    """A small network with a convolution that the method takes, and images near its boundaries."""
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


@pytest.mark.parametrize("name", ["apgd-ce", "fab-t"])
def test_a_copy_that_is_too_easily_fooled_spares_no_image(problem, name, monkeypatch):
    """The copy is wrong about some clean images, and falls to many examples that the model resists."""
    model, images, labels = problem
    images, labels = images[labels > 0], labels[labels > 0]

    @contextmanager
    def leaning_to_class_0(fast, images):
        fast.model[-1].bias[0] += 1.5 * fast(images).std()
        assert 0 < (fast(images).argmax(1) == 0).sum() < len(images)
        yield

    def survivors():
        return model(Stage(name, Threat(eps=0.01), 4).run(model, images, labels, 1)[0]).argmax(1) == labels

    expected = survivors()
    assert not expected.all()
    monkeypatch.setattr(stand_in, "folded", leaning_to_class_0)
    assert torch.equal(survivors(), expected)


@pytest.mark.parametrize("reason", [None, "foreign layer", "contiguous", "other CPU"])
def test_the_copy_is_searched_only_where_it_is_safe_and_faster(problem, reason, monkeypatch):
    class Defence(torch.nn.Identity):
        pass

    model, images, labels = problem
    if reason == "foreign layer":
        model.model.append(Defence())
    elif reason == "contiguous":
        model.to(memory_format=torch.contiguous_format)
    elif reason == "other CPU":
        monkeypatch.setattr(winograd, "has_slow_convolutions", lambda device: False)
    searched = []
    attack_stand_in(lambda network, x, y: searched.append(network) or x, model, images, labels)
    assert [network is model for network in searched] == [reason is not None]
