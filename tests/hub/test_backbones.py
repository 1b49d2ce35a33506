"""Models over a backbone from the Hub: the released GLP models, `glp_net` and `fpcm_graft`."""

from pathlib import Path

import pytest
import skimage.data
import timm
import torch
from huggingface_hub import hf_hub_download
from PIL import Image
from safetensors.torch import save

import timm_freq
from tests.hub.loopback import Repo
from tests.support import same_tensors
from timm_freq import InputError, PixelModel, weights
from timm_freq.evaluation import weights_sha256
from timm_freq.models.glp import BACKBONES
from timm_freq.training import load_config
from timm_freq.training.start import origin


@pytest.mark.parametrize("name", BACKBONES)
def test_the_shipped_part_is_small(name):
    (folder,) = weights.ROOT.glob(f"{name}.*")
    assert sum(path.stat().st_size for path in folder.iterdir()) < 4e6


def test_without_its_own_backbone_a_model_does_not_load(hub):
    hub.repos["timm/resnet18.tv_in1k"] = repo = Repo(private=False)
    repo.commits["1" * 40] = {"model.safetensors": save({"conv1.weight": torch.zeros(64, 3, 7, 7)})}
    hub.faults["resolve"] = 503
    with pytest.raises(InputError, match=r"cannot download timm/resnet18\.tv_in1k: the server answered 503"):
        timm.create_model("glp_resnet18", pretrained=True, num_classes=3)
    hub.faults.clear()
    with pytest.raises(InputError, match="does not hold the weights that glp_resnet18"):
        timm.create_model("glp_resnet18", pretrained=True, features_only=True)


@pytest.mark.parametrize(
    ("name", "arguments", "repo_id"),
    [
        ("fpcm_graft", {}, "timm/resnet18.a1_in1k"),
        ("fpcm_graft.untrained", {"backbone": "resnet10t"}, "timm/resnet10t.c3_in1k"),
        ("glp_net", {}, "timm/resnet18.tv_in1k"),
        ("glp_net.untrained", {"backbone": "resnet18.a2_in1k"}, "timm/resnet18.a2_in1k"),
    ],
)
def test_a_failed_download_and_a_runs_origin_name_the_backbone(hub, name, arguments, repo_id):
    with pytest.raises(InputError, match=f"cannot download {repo_id}: "):
        timm.create_model(name, pretrained=True, **arguments)
    model = timm.create_model(name, **arguments)
    assert (model.pretrained_cfg["tag"], model.pretrained_cfg.get("hf_hub_id")) == ("untrained", None)
    config = load_config("finetune", {"model": name, "model_kwargs": arguments, "pretrained": True})
    assert origin(PixelModel(model), config) == repo_id


@pytest.mark.parametrize("name", ["fpcm_graft", "glp_net"])
@pytest.mark.parametrize("overlay", [{"source": "hf-hub", "hf_hub_id": "me/whole"}, {"file": "whole.safetensors"}])
def test_weights_from_an_overlay_are_not_credited_to_the_backbone(name, overlay):
    arguments = {"pretrained_cfg_overlay": overlay}
    model = PixelModel(timm.create_model(name, **arguments))
    config = load_config("finetune", {"model": name, "model_kwargs": arguments, "pretrained": True})
    assert origin(model, config) == overlay.get("hf_hub_id", f"sha256:{weights_sha256(model)}")


@pytest.mark.real_hub
@pytest.mark.parametrize("name", BACKBONES)
def test_both_streams_arrive_and_name_a_photo(name, cli, tmp_path):
    model = timm.create_model(name, pretrained=True)
    backbone = timm.create_model(BACKBONES[name], pretrained=True, features_only=True)
    assert same_tensors(model.local.state_dict(), backbone.state_dict())
    assert same_tensors(model.gas.state_dict(), timm.create_model("gas_net", pretrained=True).gas.state_dict())
    Image.fromarray(skimage.data.coffee()).save(tmp_path / "coffee.jpg")
    assert "coffee.jpg: cup " in cli("predict", "--model", name, tmp_path / "coffee.jpg")[1]


@pytest.mark.real_hub
def test_a_pushed_copy_needs_no_backbone(request):
    file = Path(hf_hub_download("timm/resnet18.tv_in1k", "model.safetensors"))
    backbone = Repo(private=False, commits={"1" * 40: {"model.safetensors": file.read_bytes()}})
    hub = request.getfixturevalue("hub")
    hub.repos["timm/resnet18.tv_in1k"] = backbone
    timm_freq.push("glp_resnet18", "me/glp")
    expected = timm.create_model("glp_resnet18", pretrained=True).state_dict()
    hub.requests.clear()
    assert same_tensors(timm.create_model("hf-hub:me/glp", pretrained=True).state_dict(), expected)
    assert not any("timm/" in line for line in hub.requests)
    assert b"not robust" in hub.repos["me/glp"].files["README.md"]
