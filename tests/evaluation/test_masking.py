"""Each check, on a model that is broken on purpose."""

import pytest
import torch
from torch import nn

from tests.support import interior_images, linear_model
from timm_freq import InputError, evaluate


class Before(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


def warnings(function, **options):
    """Those for a two-class linear model behind `function`, on images that it gets right."""
    model, images = linear_model(2, size=8), quantised(interior_images(32, size=8))
    with torch.no_grad():
        model.model[1].bias -= model(images).mean(0)
    labels = model(images).argmax(1)
    model.model.insert(0, Before(function))
    return " | ".join(evaluate(model, [(images, labels)], **{"attack": "pgd", "eps": 0.03} | options).warnings)


def quantised(x):
    return (255 * x).round() / 255


def backwards(x):
    return 2 * x.detach() - x


def backwards_off_the_grid(x):
    """The gradient is true at 8-bit images, where one step starts, and reversed at any other."""
    on_grid = ((255 * x - (255 * x).round()).abs() < 1e-3).flatten(1).all(1)
    return torch.where(on_grid.view(-1, 1, 1, 1), x, backwards(x))


@pytest.mark.parametrize("norm", ["linf", "l2"])
@pytest.mark.parametrize("eps", [0.002, 0.03])
def test_a_sound_model_gets_none(eps, norm):
    assert warnings(lambda x: x, eps=eps, norm=norm) == ""


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (quantised, "gradient is zero on 16 of 16"),
        (quantised, "black-box attack broke"),
        (lambda x: x + (x - x).sqrt(), "gradient is not finite on 16 of 16"),
        (lambda x: x + 0.05 * torch.randn_like(x), "outputs are random"),
        (backwards_off_the_grid, "one step broke"),
        (backwards, "survive even Linf 0.99"),
    ],
)
def test_a_broken_model_is_named(function, expected):
    assert expected in warnings(function)


@pytest.mark.parametrize("norm", ["linf", "l2"])
def test_classes_at_the_ends_of_the_pixel_range_get_none(norm):
    model = linear_model(2)
    with torch.no_grad():  # Class 1 is whatever is brighter than 0.7.
        model.model[1].weight.copy_(torch.tensor([[0], [1 / 48]]))
        model.model[1].bias.copy_(torch.tensor([0.7, 0]))
    batch = torch.zeros(16, 3, 4, 4), torch.zeros(16, dtype=torch.int64)
    assert evaluate(model, [batch], attack="pgd", eps=0.01, norm=norm).warnings == []


def test_a_model_without_a_gradient_is_refused():
    with pytest.raises(InputError, match="no gradient"):
        warnings(torch.Tensor.detach)


def test_the_checks_can_be_left_out():
    assert warnings(quantised, checks=False) == ""
