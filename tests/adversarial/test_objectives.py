import pytest
import torch
import torch.nn.functional as F
from torch.distributions import Categorical, kl_divergence

from timm_freq.adversarial import MART, TRADES, Objective


def loss(objective, clean, adversarial, labels):
    """With the identity as the model, the images are the logits."""
    return objective(lambda logits: logits, clean, adversarial, labels)[0]


def written_out(name, clean, adversarial, labels):
    kl = kl_divergence(Categorical(logits=clean), Categorical(logits=adversarial))
    if name == "trades":
        return F.cross_entropy(clean, labels) + 6 * kl.mean()
    true = F.one_hot(labels, clean.shape[1])
    if name == "squared":
        p, q = clean.softmax(1), adversarial.softmax(1)
        smoothed = torch.where(true == 1, 0.92, 0.02)
        return (F.mse_loss(p, smoothed, reduction="sum") + 4 * F.mse_loss(q, p, reduction="sum")) / len(labels)
    rival = (adversarial.softmax(1) * (1 - true)).amax(1)
    doubt = 1 - (clean.softmax(1) * true).sum(1)
    return F.cross_entropy(adversarial, labels) - (1 - rival).log().mean() + 5 * (doubt * kl).mean()


@pytest.mark.parametrize(
    ("name", "objective"),
    [("trades", TRADES()), ("squared", TRADES(loss="squared", weight=4, smoothing=0.1)), ("mart", MART())],
)
def test_value_and_both_gradients_match_the_definition(name, objective):
    logits, labels = [torch.randn(32, 5, requires_grad=True) for _ in range(2)], torch.randint(5, (32,))
    found, expected = loss(objective, *logits, labels), written_out(name, *logits, labels)
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(torch.autograd.grad(found, logits), torch.autograd.grad(expected, logits))


def test_with_two_classes_marts_first_terms_are_twice_the_cross_entropy():
    logits, labels = torch.randn(8, 2), torch.randint(2, (8,))
    torch.testing.assert_close(loss(MART(weight=0), logits, logits, labels), 2 * F.cross_entropy(logits, labels))


@pytest.mark.parametrize(("objective", "expected"), [(Objective(), 120), (TRADES(), 6 * 120), (MART(), 2 * 120)])
def test_losses_and_gradients_are_finite_at_a_logit_gap_of_120(objective, expected):
    clean = torch.tensor([[120.0, 0.0]], requires_grad=True)
    found = loss(objective, clean, -clean, torch.tensor([0]))
    assert found.item() == pytest.approx(expected)
    assert torch.autograd.grad(found, clean)[0].isfinite().all()


@pytest.mark.parametrize("objective", [Objective(smoothing=0.1), TRADES(), MART(smoothing=0.1)])
def test_a_mixed_label_gives_the_same_mix_of_losses(objective):
    logits, (first, second) = torch.randn(2, 64, 3), torch.randint(3, (2, 64))
    mixed = 0.3 * F.one_hot(first, 3) + 0.7 * F.one_hot(second, 3)
    expected = 0.3 * loss(objective, *logits, first) + 0.7 * loss(objective, *logits, second)
    torch.testing.assert_close(loss(objective, *logits, mixed), expected)


def test_squared_errors_give_a_mixed_label_the_same_mix_of_gradients():
    logits, (first, second) = torch.randn(2, 64, 3, requires_grad=True), torch.randint(3, (2, 64))
    mixed = 0.3 * F.one_hot(first, 3) + 0.7 * F.one_hot(second, 3)
    found, *parts = (
        torch.autograd.grad(loss(TRADES(loss="squared"), *logits, y), logits)[0] for y in (mixed, first, second)
    )
    torch.testing.assert_close(found, 0.3 * parts[0] + 0.7 * parts[1])
