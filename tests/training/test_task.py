import copy

import pytest
import torch
import torch.nn.functional as F

from tests.support import interior_images, linear_model, narrow_resnet
from timm_freq import PixelModel
from timm_freq.adversarial import TRADES, Objective
from timm_freq.training import AdversarialTask, TrainConfig


def reference_loss(model, images, labels, objective, attack_loss):
    """PGD-AT and TRADES written out from their definitions, with three steps of 2/255."""

    def kl(clean, adversarial):
        return (clean.softmax(1) * (clean.log_softmax(1) - adversarial.log_softmax(1))).sum()

    def project(x):
        return (images + (x - images).clamp(-8 / 255, 8 / 255)).clamp(0, 1)

    model.eval()
    if attack_loss == "kl":
        x = project(images + 0.001 * torch.randn_like(images))
    else:
        x = project(images + torch.empty_like(images).uniform_(-8 / 255, 8 / 255))
    for _ in range(3):
        x = x.detach().requires_grad_()
        loss = kl(model(images).detach(), model(x)) if attack_loss == "kl" else F.cross_entropy(model(x), labels)
        x = project(x.detach() + 2 / 255 * torch.autograd.grad(loss, x)[0].sign())
    model.train()
    if objective == "ce":
        return F.cross_entropy(model(x), labels)
    clean = model(images)
    return F.cross_entropy(clean, labels) + 6 * kl(clean, model(x)) / len(images)


@pytest.mark.parametrize(("objective", "attack_loss"), [("ce", "ce"), ("trades", "kl"), ("trades", "ce")])
def test_loss_and_gradients_match_the_definition(objective, attack_loss):
    linear = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 16), torch.nn.BatchNorm1d(16))
    model = PixelModel(linear, (0.5,) * 3, (0.02,) * 3)
    reference = copy.deepcopy(model)
    images, labels = 0.45 + 0.1 * torch.rand(8, 3, 4, 4), torch.arange(8)
    config = TrainConfig(objective=objective, trades_attack_loss=attack_loss, attack_steps=3, attack_step_size=2 / 255)
    torch.manual_seed(1)
    loss = AdversarialTask(model, config.make_attack(), config.make_objective())(images, labels)["loss"]
    torch.manual_seed(1)
    expected = reference_loss(reference, images, labels, objective, attack_loss)
    torch.testing.assert_close(loss, expected)
    torch.testing.assert_close(
        torch.autograd.grad(loss, list(model.parameters())), torch.autograd.grad(expected, list(reference.parameters()))
    )


@pytest.mark.parametrize("attack", ["fgsm", "n-fgsm", "pgd"])
def test_trades_can_train_on_the_examples_of_cross_entropy(attack):
    model, images, labels = linear_model(3), interior_images(6), torch.arange(6) % 3
    outputs = []
    for config in (TrainConfig(attack=attack), TrainConfig(attack=attack, objective="trades", trades_attack_loss="ce")):
        torch.manual_seed(0)
        outputs.append(AdversarialTask(model, config.make_attack(), config.make_objective())(images, labels)["output"])
    assert torch.equal(*outputs)


@pytest.mark.parametrize(("eps", "weight"), [(0, 6), (8 / 255, 0)])
def test_trades_reduces_to_clean_cross_entropy(eps, weight):
    model, images, labels = PixelModel(narrow_resnet()), torch.rand(4, 3, 16, 16), torch.arange(4)
    attack = TrainConfig(objective="trades", eps=eps, attack_steps=1).make_attack()
    loss = AdversarialTask(model, attack, TRADES(weight=weight))(images, labels)["loss"]
    torch.testing.assert_close(loss, F.cross_entropy(model(images), labels))


@pytest.mark.parametrize("settings", [{"attack": "fgsm"}, {"attack": "n-fgsm"}, {}, {"attack_step_size": 0.002}])
@pytest.mark.parametrize(("step", "share"), [(0, 0.25), (2, 0.75), (3, 1), (9, 1)])
def test_a_rising_budget_is_the_same_attack_at_a_smaller_eps(settings, step, share):
    model, images, labels = linear_model(3), interior_images(6), torch.arange(6) % 3
    smaller = settings | {key: share * settings[key] for key in settings.keys() & {"attack_step_size"}}
    rising = AdversarialTask(model, TrainConfig(eps=0.04, **settings).make_attack(), Objective(), eps_warmup_steps=4)
    fixed = AdversarialTask(model, TrainConfig(eps=0.04 * share, **smaller).make_attack(), Objective())
    outputs = []
    for task in (rising, fixed):
        torch.manual_seed(0)
        outputs.append(task(images, labels, step)["output"])
    torch.testing.assert_close(*outputs)


def test_the_settings_reach_trades():
    config = TrainConfig(objective="trades", trades_loss="squared", trades_weight=3, smoothing=0.2)
    assert config.make_objective() == TRADES(loss="squared", weight=3, smoothing=0.2)
