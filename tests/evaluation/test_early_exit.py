import pytest
import torch
from pyautoattack import AutoAttack

from tests.support import interior_images, linear_model
from timm_freq import Threat, evaluate
from timm_freq.adversarial import precision
from timm_freq.evaluation.early_exit import exit_early
from timm_freq.evaluation.stages import Stage


def problem():
    model = linear_model(5).requires_grad_(False)
    model.model.insert(2, torch.nn.Tanh())
    images = interior_images(40)
    model.model[1].bias -= model.model[1](images.flatten(1)).mean(0)  # Brings the boundaries near the images.
    for parameter in model.parameters():
        parameter.mul_(10)
    return model, images, model(images).argmax(1)


@pytest.mark.parametrize("name", ["apgd-ce", "apgd-t"])
@pytest.mark.parametrize("threat", [Threat(eps=0.008), Threat(norm="l2", eps=0.05)])
def test_the_survivors_are_the_references_for_less_work(name, threat):
    model, images, labels = problem()
    seen = []
    model.register_forward_hook(lambda _, inputs, __: seen.append(len(inputs[0])))
    suite = AutoAttack(model, eps=threat.eps, norm=threat.norm.capitalize(), seed=1, version="standard")
    suite.attacks_to_run, suite.apgd_targeted.n_target_classes = [name], 4
    expected = suite.run_standard_evaluation(images, labels)[1] == labels
    whole = sum(seen)
    examples, _ = Stage(name, threat, 5).run(model, images, labels, 1)
    assert sum(seen) - whole < whole - 90 * (~expected).sum()
    assert torch.equal(model(examples).argmax(1) == labels, expected)
    assert 5 < expected.sum() < 35


def test_a_hit_on_the_searched_copy_counts_only_if_the_model_agrees():
    model, images, labels = problem()
    apgd = AutoAttack(model, eps=1e-6, norm="Linf", seed=0, version="standard").apgd
    exit_early(apgd, searched=lambda x: -model(x))
    assert torch.equal(apgd.perturb(images, labels), images)


@pytest.mark.parametrize("native", [True, False])
def test_screening_finds_what_apgd_finds_under_its_own_name(native, monkeypatch):
    monkeypatch.setattr(precision, "has_native_bfloat16", lambda device: native)
    model, images, labels = problem()
    screened, exact = (evaluate(model, [(images, labels)], eps=0.008, attack=name) for name in ("screen", "apgd"))
    assert 0 < screened.robust_accuracy == exact.robust_accuracy < 100
    assert (screened.attacks, "bfloat16" in screened.precision) == (["screen-ce", "screen-t"], native)
