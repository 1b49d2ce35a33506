import json

import pytest
import timm
import torch
from safetensors.torch import load_file, save_file
from timm.models._manipulate import reinit_non_persistent_buffers

from tests.support import CLASSES, narrow_resnet, write_folder
from timm_freq import FPCM, InputError, PixelModel
from timm_freq.evaluation import weights_sha256
from timm_freq.models import label_names, read_provenance, read_weights
from timm_freq.training import load_config

# The parameter counts of the authors' own networks, without and with FPCM.
SIZES = {
    "fpcm_resnet18": (11_173_962, 11_175_882),
    "fpcm_wrn28_10": (36_479_194, 37_017_914),
    "fpcm_wrn34_10": (46_160_474, 46_699_194),
    "fpcm_wrn70_16": (266_796_506, 268_174_554),
}


@pytest.mark.parametrize("name", SIZES)
def test_each_model_and_its_twin_have_the_published_size(name):
    twin, model = (timm.create_model(name, fpcm=fpcm, device="meta") for fpcm in (False, True))
    assert tuple(sum(p.numel() for p in each.parameters()) for each in (twin, model)) == SIZES[name]
    assert [key for key in model.state_dict() if ".fpcm." not in key] == list(twin.state_dict())


@pytest.mark.parametrize("size", [(28, 28), (33, 47)])
def test_models_take_other_sizes(size):
    for model in (narrow_resnet(spectrum="flat"), timm.create_model("fpcm_wrn28_10", depth=10, width=1)):
        assert model(torch.randn(2, 3, *size)).shape == (2, 10)


def test_a_model_built_on_the_meta_device_gets_its_cutoff_back():
    model = narrow_resnet(device="meta", beta=0.25).to_empty(device="cpu")
    reinit_non_persistent_buffers(model)
    assert [layer.cutoff.item() for layer in model.modules() if isinstance(layer, FPCM)] == [0.25] * 4


@pytest.mark.parametrize("name", list(SIZES)[1:])
def test_models_without_weights_say_how_to_make_them(name):
    with pytest.raises(InputError, match=f"no pretrained weights yet.*train -c .* --model {name}") as error:
        timm.create_model(name, pretrained=True)
    assert load_config(str(error.value).split("-c ")[1].split()[0]).model[:8] == name[:8]


def test_a_folder_restores_logits_arguments_names_and_provenance(tmp_path):
    model = narrow_resnet(spectrum="flat", beta=0.25, num_classes=2).to(memory_format=torch.channels_last).eval()
    loaded = timm.create_model(write_folder(model, tmp_path, ("chat", "犬")), pretrained=True).eval()
    x = torch.randn(2, 3, 32, 32)
    torch.testing.assert_close(loaded(x), model(x))
    assert label_names(loaded) == ("chat", "犬")
    assert read_provenance(loaded).eps == 2 / 255
    assert weights_sha256(PixelModel(loaded)) == weights_sha256(PixelModel(model))
    config = json.loads((tmp_path / "config.json").read_text())
    assert {"act_layer": "relu", "gate": "depthwise", "fpcm": True}.items() <= config["model_args"].items()
    assert "tag" not in config["pretrained_cfg"]
    assert (tmp_path / "model.safetensors").stat().st_mode == (tmp_path / "config.json").stat().st_mode


def test_a_resized_head_has_no_names(tmp_path):
    folder = write_folder(narrow_resnet(), tmp_path)
    assert label_names(timm.create_model(folder)) == CLASSES
    assert label_names(timm.create_model(folder, num_classes=5)) is None


@pytest.mark.parametrize("adaptation", [{}, {"num_classes": 5}, {"features_only": True}, {"in_chans": 1}])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda tensors: tensors.pop("layer2.fpcm.gate.bias"), r"1 missing \(layer2.fpcm.gate.bias"),
        (lambda tensors: tensors.update(extra=torch.ones(1)), r"1 unexpected \(extra"),
        (lambda tensors: tensors.update({"bn1.bias": torch.ones(3)}), r"1 of the wrong shape \(bn1.bias"),
    ],
)
def test_mismatched_weights_never_half_load(spoil, message, adaptation, tmp_path):
    name = write_folder(narrow_resnet(), tmp_path)
    timm.create_model(name, pretrained=True, **adaptation)
    tensors = {key: tensor.clone() for key, tensor in load_file(tmp_path / "model.safetensors").items()}
    spoil(tensors)
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(InputError, match=message):
        timm.create_model(name, pretrained=True, **adaptation)


@pytest.mark.parametrize("kept", [0, 100, -100])
def test_truncated_weights_are_named(kept, tmp_path):
    model = narrow_resnet()
    name = write_folder(model, tmp_path)
    torch.save(model.state_dict(), tmp_path / "weights.pth")
    for file in (tmp_path / "model.safetensors", tmp_path / "weights.pth"):
        file.write_bytes(file.read_bytes()[:kept])
        with pytest.raises(InputError, match=f"{file.name} is truncated"):
            read_weights(file)
    with pytest.raises(InputError, match="truncated"):
        timm.create_model(name, pretrained=True)


def test_the_pre_activation_resnet_learns_under_checkpointing():
    model = timm.create_model("fpcm_resnet18", preact=True, channels=(8, 8, 8, 8), layers=(1, 1, 1, 1))
    model.set_grad_checkpointing()
    model(torch.randn(2, 3, 16, 16)).square().sum().backward()
    assert model.conv1.weight.grad.any()
