"""The weights in the package, against their recipes, their records and the pages that quote them."""

import json
import re
import runpy
import shutil
from dataclasses import fields, replace

import make_card
import pytest
import released as release
import timm
import torch
from safetensors.torch import load_file
from torchvision.datasets import CIFAR10

from experiments.navon_final import compound_figures
from tests.support import ROOT
from timm_freq import InputError, PixelModel, ResultRecord, weights
from timm_freq.data import pixel_transform
from timm_freq.evaluation import weights_sha256, wilson_interval
from timm_freq.models.glp import BACKBONES
from timm_freq.training import load_config
from timm_freq.training.defaults import fill_defaults

ROBUST = "fpcm_resnet18.nfgsm_trades_c10"
STREAM = "gas_net.caltech101_not_robust"
RECIPES = {
    ROBUST: "resnet18_stage4_c10",
    "gas_net.shapes": "gas_shapes",
    STREAM: "gas",
    "glp_resnet18.caltech101_not_robust": "glp",
    "glp_inception_v3.caltech101_not_robust": "glp",
}
STAGES = {f"{ROBUST}/stage{k}": f"resnet18_{name}_c10" for k, name in enumerate(("nfgsm", "stage2", "stage3"), 1)}
NAMES = [pytest.param(name, marks=[pytest.mark.real_hub] * name.startswith("glp")) for name in RECIPES]


def test_every_bundled_folder_is_registered_and_tested():
    assert {path.parent.name for path in weights.ROOT.glob("*/model.safetensors")} == set(RECIPES)
    assert set(RECIPES) <= set(timm.list_pretrained())


@pytest.mark.parametrize("name", NAMES)
def test_the_records_name_the_shipped_weights(name):
    tensors = load_file(weights.ROOT / name / "model.safetensors").values()
    assert {tensor.dtype for tensor in tensors if tensor.is_floating_point()} == {torch.float16}
    texts = (path.read_text() for path in (ROOT / "hub" / name).glob("*.json"))
    recorded = {digest for text in texts for digest in re.findall(r'"weights_sha256": "(\w+)"', text)}
    for source in (name,) if name.startswith("glp") else (name, f"local-dir:{weights.ROOT / name}"):
        assert recorded == {weights_sha256(PixelModel(timm.create_model(source, pretrained=True)))}


@pytest.mark.parametrize(("name", "recipe"), (RECIPES | STAGES).items())
def test_the_packaged_recipe_is_the_one_that_ran(name, recipe):
    side = timm.get_pretrained_cfg(name.partition("/")[0]).input_size[1]
    ran = load_config(str(ROOT / "hub" / name / "recipe.yaml"))
    flags = (
        {"stream_from": STREAM, "model_kwargs": {"backbone": BACKBONES[name.split(".")[0]]}} if recipe == "glp" else {}
    )
    packaged = fill_defaults(load_config(recipe, flags), side=side, train_images=3000, ranks=1)
    if packaged.initial_checkpoint:  # The runs named their starts otherwise. test_chain.py follows the packaged names.
        ran = replace(ran, model=ran.model.partition(".")[0], pretrained=False)
        ran = replace(ran, initial_checkpoint=packaged.initial_checkpoint)
    for setting in fields(ran):
        by_machine = setting.metadata["free"] or (setting.name == "amp" and packaged.amp is None)
        assert by_machine or getattr(ran, setting.name) == getattr(packaged, setting.name), setting.name
    assert ran.stop_epoch == packaged.stop_epoch


def test_the_cards_and_tables_give_the_recorded_figures():
    files = make_card.generated()
    assert [path for path, text in files.items() if path.read_text(encoding="utf-8") != text] == [], "run `make card`"
    assert set(weights.ROOT.glob("*/eval*.json")) <= set(files)
    assert all(f"hub/{name}/README.md" in files[ROOT / "README.md"] for name in RECIPES)


@pytest.mark.real_data
def test_the_main_job_repeats_its_record(cli, data_dir, tmp_path):
    data = ["--dataset", "torch/cifar10", "--data-dir", data_dir, "--results-file", tmp_path / "r.json"]
    status, out, _ = cli("eval", "--model", "fpcm_resnet18", *data, "--attack", "pgd", "--num-samples", 256)
    found = ResultRecord.load(tmp_path / "r.json")
    released = ResultRecord.load(ROOT / "hub" / ROBUST / "eval_pgd.json")
    assert (status, found.weights_sha256, found.warnings) == (0, released.weights_sha256, [])
    assert f"{found.clean_accuracy:.2f}%" in out
    assert f"{found.robust_accuracy:.2f}%" in out
    # Another processor rounds differently, which can tip an image or two.
    assert found.clean_accuracy == pytest.approx(released.clean_accuracy, abs=0.4)
    assert found.robust_accuracy == pytest.approx(released.robust_accuracy, abs=0.8)
    assert found.split_clean_accuracy == pytest.approx(released.split_clean_accuracy, abs=0.05)


@pytest.mark.real_data
def test_timms_own_transform_gives_the_recorded_accuracy(data_dir):
    released = ResultRecord.load(ROOT / "hub" / ROBUST / "eval.json")
    model = timm.create_model("fpcm_resnet18", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    images = CIFAR10(data_dir, train=False, transform=transform)
    assert list(model.pretrained_cfg["label_names"]) == images.classes
    with torch.no_grad():
        right = sum(model(images[i][0][None]).argmax().item() == images[i][1] for i in range(released.num_samples))
    assert abs(right - released.clean_accuracy * released.num_samples / 100) <= 1


def test_the_default_weights_reach_the_promised_floor():
    records = {record.num_samples: record for (record,) in release.runs(ROBUST)}
    apgd, autoattack = records[1000], records[100]
    assert (records[256].split_num_samples, apgd.subset, autoattack.subset) == (10_000, "first", "first")
    assert (apgd.attacks, autoattack.attacks) == (["apgd-ce", "apgd-t"], ["apgd-ce", "apgd-t", "fab-t", "square"])
    assert apgd.warnings == autoattack.warnings == []
    assert records[256].split_clean_accuracy >= 80
    assert apgd.robust_accuracy >= 44
    assert autoattack.robust_accuracy == autoattack.accuracy_after["apgd-t"]


def test_the_demo_prints_each_attack_and_saves_a_picture(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples/demo.py"), run_name="__main__")
    assert capsys.readouterr().out.count("PGD at") == 10
    assert (tmp_path / "output/demo.png").read_bytes().startswith(b"\x89PNG")


def test_a_damaged_bundled_file_is_refused(tmp_path, monkeypatch):
    file = shutil.copytree(weights.ROOT / "gas_net.shapes", tmp_path / "copy") / "model.safetensors"
    file.write_bytes(file.read_bytes()[:-2] + b"!!")
    monkeypatch.setattr(weights, "ROOT", tmp_path)
    with pytest.raises(InputError, match="fails its SHA-256 check"):
        timm.create_model("gas_net.shapes", pretrained=True, pretrained_cfg_overlay={"file": str(file)})


def test_the_shapes_model_names_the_large_shape_as_the_manual_says():
    model = timm.create_model("gas_net.shapes", pretrained=True).eval()
    transform = pixel_transform(timm.data.resolve_data_config(model=model))
    images, large, _ = zip(*compound_figures(100), strict=True)
    answers = PixelModel(model)(torch.stack([transform(image) for image in images]) / 255).argmax(1)
    assert (answers == torch.tensor(large)).sum() >= 90

    page = (ROOT / "docs/glp-experiments.md").read_text(encoding="utf-8")
    for path in (ROOT / "hub/gas_net.shapes/navon.json", *(ROOT / "experiments/navon_results").glob("*.json")):
        record = json.loads(path.read_bytes())
        for accuracy in (record["global_accuracy"], record["local_accuracy"]):
            low, high = wilson_interval(accuracy, record["num_samples"])
            assert f"{accuracy:.1f}% ({low:.1f} to {high:.1f})" in page
