import pytest
import timm
import torch
from torch import nn

from tests.support import TINY_BACKBONE, narrow_resnet, same_tensors
from timm_freq import PixelModel, Threat
from timm_freq.adversarial import folded, precision, search_dtype


class Traps(nn.Module):
    """Only `plain` may be folded: the others' convolutions feed more than their norms, or run twice."""

    def __init__(self):
        super().__init__()
        pairs = {
            name: nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3)) for name in ("plain", "skip", "twice", "act")
        }
        self.pairs = nn.ModuleDict(pairs)

    def forward(self, x):
        (skip, skip_norm), (twice, twice_norm), (act, act_norm) = (
            self.pairs[name] for name in ("skip", "twice", "act")
        )
        x = skip(self.pairs["plain"](x))
        x = twice_norm(twice(twice(skip_norm(x) + x)))
        return act_norm(act(x).relu_()).mean((2, 3))


def without_a_bias():
    network = nn.Sequential(nn.Conv2d(3, 3, 1), nn.BatchNorm2d(3), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    network[1].bias = None
    return network


NETWORKS = {
    "norm without a bias": (without_a_bias, 0),
    "resnet": (narrow_resnet, 0),
    "wrn": (lambda: timm.create_model("fpcm_wrn28_10", depth=10, width=1), 4),
    "norm and act": (lambda: timm.create_model("test_efficientnet"), 0),
    "glp": (lambda: timm.create_model("glp_net", **TINY_BACKBONE), 1),
    "traps": (Traps, 3),
}


def logits_and_gradient(model, x):
    logits = model(x := x.clone().requires_grad_())
    return logits, torch.autograd.grad(logits.square().sum(), x)[0]


@pytest.mark.parametrize("name", NETWORKS)
def test_folding_keeps_the_function_and_leaves_no_trace(name):
    make, unfolded = NETWORKS[name]
    model, x = PixelModel(make(), (0.5,), (0.5,)), torch.rand(2, 3, 32, 32)
    for _ in range(2):  # The second time, the weights have moved on.
        for tensor in model.state_dict().values():
            tensor.copy_(tensor * (0.5 + torch.rand(tensor.shape)) + 0.1 * torch.rand(tensor.shape))
        before = {key: tensor.clone() for key, tensor in model.state_dict().items()}
        expected = logits_and_gradient(model.eval(), x)
        with folded(model.train(), x):
            found = logits_and_gradient(model, x)
            with torch.profiler.profile() as profile:
                model(x)
        assert sum(event.name == "aten::batch_norm" for event in profile.events()) == unfolded
        for ours, theirs in zip(found, expected, strict=True):
            assert (ours - theirs).norm() <= 1e-3 * theirs.norm()
        assert same_tensors(model.state_dict(), before)
        assert all(module.training and "forward" not in vars(module) for module in model.modules())


def test_folding_follows_a_model_whose_layers_are_replaced():
    model, x = PixelModel(narrow_resnet()), torch.rand(2, 3, 32, 32)
    model(x)  # Moves the running statistics.
    for _ in range(2):
        expected = model.eval()(x)
        with folded(model, x):
            torch.testing.assert_close(model(x), expected)
        timm.utils.freeze(model.model, ["layer1", "layer2"])


def test_folding_in_bfloat16_points_the_attack_no_worse_than_autocast_does():
    model, x = PixelModel(timm.create_model("fpcm_resnet18", pretrained=True)).eval(), torch.rand(4, 3, 32, 32)
    exact = logits_and_gradient(model, x)[1].sign()
    model.amp_dtype = torch.bfloat16
    plain = (logits_and_gradient(model, x)[1].sign() == exact).float().mean()
    with folded(model, x):
        assert (logits_and_gradient(model, x)[1].sign() == exact).float().mean() > plain - 0.01


def test_bfloat16_is_chosen_only_where_it_is_native_and_the_budget_survives_rounding(monkeypatch):
    def chosen(threat, side=32):
        return search_dtype(torch.device("cpu"), threat, 3 * side**2)

    monkeypatch.setattr(precision, "has_native_bfloat16", lambda device: True)
    assert chosen(None) == chosen(Threat()) == chosen(Threat(norm="l2", eps=0.5)) == torch.bfloat16
    assert chosen(Threat(eps=1 / 255)) is chosen(Threat(norm="l2", eps=0.5), 224) is None
    monkeypatch.setattr(precision, "has_native_bfloat16", lambda device: False)
    assert chosen(Threat()) is None
