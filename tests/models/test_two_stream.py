import pytest
import timm
import torch

from tests.support import CLASSES, TINY_BACKBONE, write_folder
from timm_freq import InputError, PixelModel


def test_the_stream_gives_the_same_features_alone_and_beside_a_backbone_with_other_statistics():
    alone, beside = (
        timm.create_model("gas_net", num_classes=0),
        timm.create_model("glp_net", num_classes=0, **TINY_BACKBONE),
    )
    assert alone.pretrained_cfg["std"] != beside.pretrained_cfg["std"]
    beside.gas.load_state_dict(alone.gas.state_dict())
    x = torch.rand(2, 3, 40, 56)
    expected = PixelModel(alone.eval())(x)
    torch.testing.assert_close(PixelModel(beside.eval())(x)[:, -expected.shape[1] :], expected, atol=1e-3, rtol=0)


def test_attacks_reach_the_pixels_through_the_global_stream():
    model, x = timm.create_model("glp_net", **TINY_BACKBONE).eval(), torch.rand(1, 3, 32, 32, requires_grad=True)
    model.head.fc.weight.data[:, :16] = 0
    assert (torch.autograd.grad(model(x)[0, 0], x)[0] != 0).all()


@pytest.mark.parametrize("backbone", ["test_convnext", "test_efficientnet", "test_byobnet", "test_nfnet"])
def test_any_cnn_is_a_local_stream_and_every_parameter_learns(backbone):
    model = timm.create_model("glp_net", backbone=backbone, num_classes=3, in_chans=1)
    model(torch.randn(2, 1, 64, 64)).square().sum().backward()
    assert [name for name, parameter in model.named_parameters() if parameter.grad is None] == []


def test_every_feature_level_holds_both_streams():
    model, x = timm.create_model("glp_net", features_only=True, **TINY_BACKBONE).eval(), torch.randn(1, 3, 64, 64)
    before = model(x)
    model.model.gas.norm.bias.data += 1
    for level, changed, local in zip(before, model(x), model.model.local(x), strict=True):
        torch.testing.assert_close(level[:, :-128], local)
        torch.testing.assert_close(changed[:, -128:], level[:, -128:] + 1)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("gas_net", {"in_chans": 1}),
        ("glp_net", {"backbone": "test_convnext.r160_in1k"}),
        ("glp_resnet18", TINY_BACKBONE),
    ],
)
def test_a_folder_restores_the_logits(name, arguments, tmp_path):
    model = timm.create_model(name, num_classes=len(CLASSES), **arguments).eval()
    restored, x = (
        timm.create_model(write_folder(model, tmp_path), pretrained=True),
        torch.rand(2, model.in_chans, 48, 48),
    )
    assert torch.equal(PixelModel(restored.eval())(x), PixelModel(model)(x))


@pytest.mark.parametrize(("backbone", "message"), [("resnet81", "name of a timm model"), ("mambaout_femto", "CNN")])
def test_a_backbone_that_is_no_cnn_is_refused(backbone, message):
    with pytest.raises(InputError, match=message):
        timm.create_model("glp_net", backbone=backbone)
