import copy

import pytest
import torch

from tests.support import interior_images, linear_model, narrow_resnet, same_tensors
from timm_freq import FGSM, NFGSM, PGD, InputError, PixelModel, Threat
from timm_freq.adversarial import parse_budget

THREATS = [(Threat(eps=8 / 255), float("inf"), 1), (Threat(norm="l2", eps=0.2), 2, 2)]


@pytest.mark.parametrize(("threat", "order", "dual"), THREATS)
def test_pgd_reaches_the_closed_form_optimum_of_a_linear_model(threat, order, dual):
    model, images, labels = linear_model(2), interior_images(16), torch.zeros(16, dtype=torch.long)
    adversarial = PGD(threat=threat, steps=60)(model, images, labels)
    drop = (model(images) - model(adversarial)) @ torch.tensor([1.0, -1.0])
    weight = model.model[1].weight
    torch.testing.assert_close(drop, (threat.eps * (weight[0] - weight[1]).norm(dual)).expand(16))


@pytest.mark.parametrize("start_std", [None, 0.001])
@pytest.mark.parametrize(("threat", "order", "dual"), THREATS)
def test_pgd_stays_in_the_ball_and_the_box(threat, order, dual, start_std):
    model, images, labels = linear_model(5), torch.rand(32, 3, 4, 4).round(), torch.randint(5, (32,))
    attack = PGD(threat=threat, steps=3, start_std=start_std)
    for adversarial in (attack(model, images, labels), attack.until_fooled(model, images, labels)):
        assert (adversarial - images).flatten(1).norm(order, dim=1).max() <= threat.eps + 1e-6
        assert 0 <= adversarial.min() <= adversarial.max() <= 1
        assert threat.allows(adversarial, images).all()
    assert not threat.allows(images + (0.5 - images) * 0.2, images).any()
    assert not threat.allows(images - 1e-3, images).any()


@pytest.mark.parametrize("eps", [0.5, 3])
def test_a_projected_large_image_is_allowed(eps):
    threat, images = Threat(norm="l2", eps=eps), interior_images(4, size=224)
    assert threat.allows(threat.project(images + 0.1 * torch.randn_like(images).sign(), images), images).all()


def test_l2_steps_survive_tiny_and_zero_gradients():
    grad = torch.stack([torch.full((3, 4, 4), 1e-30), torch.zeros(3, 4, 4)])
    torch.testing.assert_close(Threat(norm="l2").ascent(grad).flatten(1).norm(dim=1), torch.tensor([1.0, 0.0]))


@pytest.mark.parametrize(
    "attack", [NFGSM(threat=Threat(eps=0)), PGD(threat=Threat(eps=0)), PGD(threat=Threat(norm="l2", eps=0))]
)
def test_a_zero_budget_returns_the_images(attack):
    images = interior_images(4)
    assert torch.equal(attack(linear_model(2), images, torch.zeros(4, dtype=torch.long)), images)


def test_nfgsm_is_uniform_noise_plus_one_unprojected_sign_step():
    model, images, eps = linear_model(2), interior_images(256), 8 / 255
    delta = NFGSM()(model, images, torch.zeros(256, dtype=torch.long)) - images
    weight = model.model[1].weight
    noise = delta.flatten(1) - eps * (weight[1] - weight[0]).sign()
    assert 2.9 * eps < delta.abs().max() <= 3 * eps + 1e-6
    assert noise.abs().max() <= 2 * eps + 1e-6
    assert noise.std().item() == pytest.approx(2 * eps / 3**0.5, rel=0.02)


@pytest.mark.parametrize("attack", [FGSM(), NFGSM(), PGD(steps=2)])
def test_an_attack_leaves_the_model_alone_and_returns_fp32(attack):
    model = PixelModel(narrow_resnet(), amp_dtype=torch.bfloat16).eval()
    before = copy.deepcopy(model.state_dict())
    with torch.no_grad():
        adversarial = attack(model, torch.rand(2, 3, 8, 8).bfloat16(), torch.tensor([0, 1]))
    assert adversarial.dtype == torch.float32
    assert not adversarial.requires_grad
    assert same_tensors(model.state_dict(), before)
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize("attack", [FGSM(), NFGSM(), PGD()])
@pytest.mark.parametrize(
    "spoil", [lambda x: x * 255, lambda x: x - 0.5, lambda x: x.byte(), lambda x: x * float("nan"), lambda x: x[0]]
)
def test_anything_but_pixels_is_refused(attack, spoil):
    with pytest.raises(InputError, match=r"images must be .*; got"):
        attack(linear_model(2), spoil(interior_images(2)), torch.tensor([0, 1]))


@pytest.mark.parametrize(
    ("eps", "advice"), [(8, "8/255"), (1, "1/255"), (-0.1, "positive"), (float("nan"), "positive")]
)
def test_bad_budgets_are_refused(eps, advice):
    with pytest.raises(InputError, match=advice):
        Threat(eps=eps)


def test_budgets_read_as_written():
    assert parse_budget("8/255") == parse_budget(" 8 / 255") == parse_budget(8 / 255) == 8 / 255
    assert parse_budget("3e-2") == 0.03
    for text in ("8/0", "eight", "nan", "0,03"):
        with pytest.raises(InputError, match="8/255"):
            parse_budget(text)


@pytest.mark.parametrize(("threat", "order", "dual"), THREATS)
def test_fgsm_lowers_a_linear_margin_by_the_dual_norm(threat, order, dual):
    model, images = linear_model(2), interior_images(4)
    drop = (model(images) - model(FGSM(threat=threat)(model, images, torch.zeros(4, dtype=torch.long)))).diff().neg()
    torch.testing.assert_close(drop, (threat.eps * model.model[1].weight.diff(dim=0).norm(dual)).expand(4, 1))
