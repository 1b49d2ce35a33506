import pytest
import torch

from tests.support import interior_images, linear_model
from timm_freq import FGSM


@pytest.mark.parametrize(("weight", "margin"), [(0.01, 15), (40, 0)], ids=["would underflow", "overflows at first"])
def test_a_float16_attack_takes_the_float32_step(weight, margin):
    model, images, labels = linear_model(2), interior_images(1), torch.zeros(1, dtype=torch.long)
    linear = model.model[1].requires_grad_(False)
    linear.weight.copy_(weight * linear.weight.sign() * torch.tensor([[1.0], [0.0]]))
    linear.bias.copy_(torch.tensor([margin - (linear.weight[0] @ images.flatten()).item(), 0]))
    expected = FGSM()(model, images, labels)
    model.amp_dtype = torch.float16
    assert (expected != images).all()
    assert torch.equal(FGSM()(model, images, labels), expected)
