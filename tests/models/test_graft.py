import copy

import pytest
import timm
import torch
import torch.nn.functional as F
from safetensors.torch import load_file, save_file

from tests.support import CLASSES, NARROW, write_folder
from timm_freq import FPCM, InputError, add_fpcm

# Each family's narrowest member, and where its four layers belong.
BACKBONES = {
    "test_resnet": ["layer1.fpcm", "layer2.fpcm", "layer3.fpcm", "layer4.fpcm"],
    "test_convnext": [f"stages.{index}.blocks.fpcm" for index in range(4)],
    "regnetx_002": ["s1.fpcm", "s2.fpcm", "s3.fpcm", "s4.fpcm"],
    "test_efficientnet": [f"blocks.{index}.fpcm" for index in range(1, 5)],
    "densenet121": [f"features.{name}_fpcm" for name in ("denseblock1", "denseblock2", "denseblock3", "norm5")],
}


def backbone(name):
    """With running statistics of its own, as a trained model has."""
    narrow = {"growth_rate": 4, "block_config": (1, 2, 1, 1)} if name == "densenet121" else {}
    model = timm.create_model(name, num_classes=10, **narrow)
    model(torch.randn(4, 3, 64, 64))
    return model.eval()


def layers(model):
    return {name: module for name, module in model.named_modules() if isinstance(module, FPCM)}


def open_gates(model):
    for layer in layers(model).values():
        torch.nn.init.normal_(layer.gate.bias)
    return model


@pytest.mark.parametrize("name", BACKBONES)
def test_a_graft_keeps_the_logits_and_the_tensors_names(name):
    model, x = backbone(name), torch.randn(2, 3, 64, 96)
    logits, keys = model(x), list(model.state_dict())
    assert add_fpcm(model) is model
    assert list(layers(model)) == BACKBONES[name]
    assert [key for key in model.state_dict() if "fpcm" not in key] == keys
    assert not any(module.training for module in model.modules())
    torch.testing.assert_close(model(x), logits, rtol=0, atol=1e-5)


@pytest.mark.parametrize("name", BACKBONES)
def test_every_gate_learns_from_the_identity(name):
    model, x, labels = add_fpcm(backbone(name)).train(), torch.randn(8, 3, 32, 32), torch.arange(8)
    moves = {}
    for path, layer in layers(model).items():
        layer.gate.register_forward_hook(lambda _, __, score, path=path: moves.update({path: score.tanh().abs().max()}))
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3)
    for step in range(100):
        optimizer.zero_grad()
        F.cross_entropy(model(x), labels).backward()
        optimizer.step()
        assert step > 0 or max(moves.values()) == 0
        if min(moves.values()) / 2 >= 0.01:  # alpha = (1 + tanh) / 2
            return
    pytest.fail(f"alpha stayed within 0.01 of its start: {moves}")


@pytest.mark.parametrize("name", BACKBONES)
def test_a_graft_survives_export_checkpointing_and_feature_extraction(name, tmp_path):
    model, x = open_gates(add_fpcm(backbone(name), gate="dense", beta=0.25)), torch.randn(2, 3, 64, 64)
    folder = write_folder(model, tmp_path, CLASSES)
    loaded = timm.create_model(folder, pretrained=True).eval()
    assert loaded.pretrained_cfg["architecture"] == "fpcm_graft"
    assert torch.equal(loaded(x), model(x))
    again = timm.create_model(write_folder(loaded, tmp_path / "again"), pretrained=True).eval()
    again.set_grad_checkpointing()
    assert torch.equal(again(x), model(x))
    features = timm.create_model(folder, pretrained=True, features_only=True)
    assert [level.shape[1] for level in features(x)] == [info["num_chs"] for info in model.feature_info]


@pytest.mark.parametrize("adaptation", [{}, {"num_classes": 3}])
@pytest.mark.parametrize("fault", ["missing", "unexpected"])
def test_a_grafted_folder_loads_whole_or_not_at_all(fault, adaptation, tmp_path):
    folder = write_folder(add_fpcm(backbone("test_resnet")), tmp_path)
    tensors = {key: tensor.clone() for key, tensor in load_file(tmp_path / "model.safetensors").items()}
    without_gates = {key: tensor for key, tensor in tensors.items() if "fpcm" not in key}
    save_file(
        without_gates if fault == "missing" else tensors | {"extra": torch.ones(1)}, tmp_path / "model.safetensors"
    )
    with pytest.raises(InputError, match=fault):
        timm.create_model(folder, pretrained=True, **adaptation)


def test_the_entry_point_takes_the_backbones_configuration():
    model = timm.create_model("fpcm_graft", backbone="test_convnext")
    assert model.pretrained_cfg["input_size"] == timm.get_pretrained_cfg("test_convnext").input_size
    assert list(layers(model)) == BACKBONES["test_convnext"]


def test_the_224_px_models_round_trip_and_have_twins(tmp_path):
    twin = timm.create_model("fpcm_resnet18_224", fpcm=False, device="meta")
    assert twin.state_dict().keys() == timm.create_model("resnet18", device="meta").state_dict().keys()
    model = open_gates(timm.create_model("fpcm_resnet18_224", num_classes=10, **NARROW)).eval()
    x = torch.randn(1, 3, 64, 64)
    assert torch.equal(timm.create_model(write_folder(model, tmp_path), pretrained=True).eval()(x), model(x))


@pytest.mark.parametrize("name", ["test_vit", "swin_tiny_patch4_window7_224", "mixer_s32_224"])
def test_token_models_are_refused_untouched(name):
    model = timm.create_model(name)
    before = repr(model), copy.deepcopy(model.pretrained_cfg)
    with pytest.raises(InputError, match="not a model of tokens"):
        add_fpcm(model)
    assert (repr(model), model.pretrained_cfg) == before


def test_other_mistakes_are_named():
    with pytest.raises(InputError, match="already"):
        add_fpcm(add_fpcm(backbone("test_resnet")))
    with pytest.raises(InputError, match=r"from timm\.create_model"):
        add_fpcm(torch.nn.Conv2d(3, 3, 1))
    with pytest.raises(InputError, match="got alpha"):
        add_fpcm(backbone("test_resnet"), alpha=0.7)
    with pytest.raises(InputError, match="backbone must be"):
        timm.create_model("fpcm_graft", backbone="resnet19")


@pytest.mark.parametrize("name", ["repvgg_a0", "test_nfnet", "inception_v3"])
def test_stages_that_are_not_containers_take_a_graft_too(name):
    model, x = timm.create_model(name).eval(), torch.randn(1, 3, 96, 96)
    logits = model(x)
    torch.testing.assert_close(add_fpcm(model)(x), logits, rtol=0, atol=1e-5)
    clone = open_gates(copy.deepcopy(model))
    clone(x).sum().backward()
    assert [bool(layer.gate.bias.grad.any()) for layer in layers(clone).values()] == [True] * 4
