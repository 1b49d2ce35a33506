import pytest
import torch

from timm_freq import FPCM
from timm_freq.layers import blend

OPTIONS = [{}, {"spectrum": "flat"}, {"boundary": "reflect", "identity_init": True, "gate": "dense"}]


def random_layer(options, dtype):
    layer = FPCM(3, **options, dtype=dtype)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    return layer


@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_the_own_backward_is_autograds(options, memory_format, monkeypatch):
    layer = random_layer(options, torch.float64)
    x = torch.randn(2, 3, 5, 4, dtype=torch.float64).contiguous(memory_format=memory_format).requires_grad_()

    def results():
        output = layer(x).relu_()
        return output, *torch.autograd.grad(output.square().sum(), [x, *layer.parameters()])

    assert torch.autograd.gradgradcheck(layer, x, fast_mode=True)
    fast = results()
    monkeypatch.setattr(blend, "_is_eager", lambda: False)
    torch.testing.assert_close(fast, results())


def test_function_transforms_still_work():
    layer, x = random_layer({}, torch.float32), torch.randn(1, 3, 4, 4)
    expected = torch.autograd.functional.jacobian(layer, x)
    for transform in (torch.func.jacrev, torch.func.jacfwd):
        torch.testing.assert_close(transform(layer)(x), expected)
