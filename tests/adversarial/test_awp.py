import copy

import pytest
import torch
import torch.nn.functional as F

from tests.support import narrow_resnet, same_tensors
from timm_freq import PixelModel
from timm_freq.adversarial import Objective, perturb_weights
from timm_freq.training import AdversarialTask


@pytest.fixture
def batch():
    return torch.rand(8, 3, 16, 16), torch.arange(8)


@pytest.mark.parametrize("amp_dtype", [None, torch.bfloat16])
def test_each_weight_moves_by_gamma_uphill_and_comes_back_exactly(amp_dtype, batch):
    model = PixelModel(narrow_resnet(), amp_dtype=amp_dtype)

    def loss():
        return F.cross_entropy(model(batch[0]), batch[1])

    plain, before = loss(), copy.deepcopy(model.state_dict())
    restore = perturb_weights(model, lambda: (loss(), None), 0.01)
    for name, tensor in model.state_dict().items():
        moved = (tensor - before[name]).float().norm()
        expected = 0.01 * before[name].norm().item() if tensor.ndim > 1 else 0
        assert moved.item() == pytest.approx(expected, rel=1e-3), name
    assert all(parameter.grad is None for parameter in model.parameters())
    assert loss() > plain + 0.02
    restore()
    assert all(torch.equal(parameter, before[name]) for name, parameter in model.named_parameters())


def gradients(model, batch, step=0, **settings):
    model = copy.deepcopy(model)
    task = AdversarialTask(PixelModel(model), None, Objective(), **settings)
    task(*batch, step)["loss"].backward()
    task.restore_weights()
    return {name: parameter.grad for name, parameter in model.named_parameters()}


def test_awp_changes_the_gradient_only_after_its_warm_up(batch):
    model, awp = narrow_resnet(), {"awp_gamma": 0.01, "awp_warmup_steps": 3}
    assert same_tensors(gradients(model, batch, step=2, **awp), gradients(model, batch))
    assert not same_tensors(gradients(model, batch, step=3, **awp), gradients(model, batch))


def test_gradient_checkpointing_gives_the_same_gradients(batch):
    model = narrow_resnet()
    plain = gradients(model, batch, awp_gamma=0.01)
    model.set_grad_checkpointing()
    torch.testing.assert_close(gradients(model, batch, awp_gamma=0.01), plain)


def test_a_loop_that_forgets_to_restore_is_stopped(batch):
    task = AdversarialTask(PixelModel(narrow_resnet()), None, Objective(), awp_gamma=0.01)
    task(*batch)
    with pytest.raises(RuntimeError, match="restore_weights"):
        task(*batch)
