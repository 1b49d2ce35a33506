import json
import re
import shlex
from dataclasses import replace

import pytest
import timm
import torch
from huggingface_hub import ModelCard
from markdown_it import MarkdownIt

import timm_freq
from tests.support import CLASSES, TINY_BACKBONE, narrow_resnet, write_folder, write_images
from timm_freq import InputError, PixelModel, load_records
from timm_freq.models import read_provenance

FAMILIES = {
    "resnet": lambda: narrow_resnet(num_classes=3, spectrum="flat", beta=0.25, act_layer="silu"),
    "twin": lambda: narrow_resnet(num_classes=3, fpcm=False, in_chans=1),
    "wrn": lambda: timm.create_model("fpcm_wrn28_10", num_classes=3, depth=10, width=1),
    "224": lambda: timm.create_model("fpcm_resnet18_224", num_classes=3, layers=(1, 1, 1, 1), channels=(8, 8, 8, 8)),
    "graft": lambda: timm_freq.add_fpcm(timm.create_model("test_convnext", num_classes=3), beta=0.25),
    "gas": lambda: timm.create_model("gas_net", num_classes=3),
    "glp": lambda: timm.create_model("glp_net", num_classes=3, **TINY_BACKBONE),
    "plain": lambda: timm.create_model("test_resnet", num_classes=3),
}


def snippet(card):
    return re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]


def scored(model, **options):
    return timm_freq.evaluate(model, [(torch.rand(4, 3, 32, 32), torch.arange(4))], attack="fgsm", **options)


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_comes_back_from_the_hub_whole(family, hub):
    model = FAMILIES[family]().eval()
    for parameter in model.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    timm_freq.push(model, "me/net", label_names=["ant", "bee", "çat"])
    assert set(hub.repos["me/net"].files) == {"config.json", "model.safetensors", "README.md"}

    names = {}
    exec(snippet(hub.repos["me/net"].files["README.md"].decode()), names)
    restored, config = names["model"], timm.data.resolve_input_data_config(model)
    pixels = torch.rand(2, *config["input_size"])
    assert torch.equal(PixelModel(restored)(pixels), PixelModel(model)(pixels))
    assert names["names"] == ["ant", "bee", "çat"]
    assert json.dumps(timm.data.resolve_data_config(model=restored)) == json.dumps(config)
    arguments = [json.dumps(timm.models.get_model_args(each), sort_keys=True) for each in (model, restored)]
    assert arguments[0] == arguments[1]


def test_the_released_model_leaves_with_its_records_at_its_own_size(cli, tmp_path, monkeypatch):
    assert cli("export", "--model", "fpcm_resnet18", "--output", tmp_path / "out")[0] == 0
    card = ModelCard.load(tmp_path / "out/README.md")
    assert (card.data.library_name, card.data.license, card.data.datasets) == (
        "timm",
        "apache-2.0",
        ["uoft-cs/cifar10"],
    )
    recorded = {round(load_records(path)[0].robust_accuracy, 2) for path in (tmp_path / "out").glob("eval*.json")}
    assert {result.metric_value for result in card.data.eval_results if "Robust" in result.metric_name} == recorded
    assert len(recorded) > 1
    assert (tmp_path / "out/model.safetensors").stat().st_size < 23e6
    monkeypatch.chdir(tmp_path / "out")
    exec(snippet(card.text), {})


def test_the_cards_command_repeats_its_figures(cli, tmp_path, monkeypatch):
    source = write_folder(narrow_resnet(num_classes=3), tmp_path / "m", ("blue", "green", "red"), dataset="folder")
    data, flags = write_images(tmp_path / "my pictures"), "--attack pgd --restarts 2 --eps 0.001 2/255 --num-samples 9"
    cli(
        "eval",
        "--model",
        source,
        "--data-dir",
        data,
        *flags.split(),
        "--seed",
        3,
        "--results-file",
        tmp_path / "m/r.json",
    )
    monkeypatch.chdir(timm_freq.export(source, tmp_path / "out"))
    card = (tmp_path / "out/README.md").read_text()
    _, *words = shlex.split(re.search(r"```bash\n(.*?)```", card, re.DOTALL)[1].replace("\\\n", ""), comments=True)
    assert cli(*[data if word == "DIR" else word for word in words], "--results-file", "again.json")[0] == 0
    first, again = ([replace(each, seconds=0) for each in load_records(name)] for name in ("eval.json", "again.json"))
    assert first == again
    assert "**Warning:** the model's folder has lost seen" in card


def test_unevaluated_weights_claim_nothing(tmp_path):
    folder = timm_freq.export(write_folder(narrow_resnet(), tmp_path / "m"), tmp_path / "out", license="mit")
    card = ModelCard.load(folder / "README.md")
    assert (card.data.eval_results, card.data.license, "%" in card.text) == (None, "mit", False)
    for fact in ("Linf 2/255", "no claim of robustness", "Random weights", "Epoch 1, chosen by PGD-10", "2307.09763"):
        assert fact in card.text


def test_a_record_of_other_weights_is_refused_and_leaves_nothing(refusal, tmp_path):
    source = write_folder(narrow_resnet(), tmp_path / "m")
    scored(narrow_resnet()).save(tmp_path / "m/eval.json")
    assert "for other weights" in refusal("export", "--model", source, "--output", tmp_path / "out")
    assert [path.name for path in tmp_path.iterdir()] == ["m"]


def test_a_model_trained_further_by_hand_loses_its_history_and_its_scores(tmp_path):
    model = timm.create_model(write_folder(narrow_resnet(), tmp_path / "m"), pretrained=True)
    scored(model).save(tmp_path / "m/eval.json")
    assert (timm_freq.export(model, tmp_path / "same") / "eval.json").exists()
    model.fc.bias.data += 1
    assert not (timm_freq.export(model, tmp_path / "changed") / "eval.json").exists()
    assert read_provenance(timm.create_model(f"local-dir:{tmp_path / 'changed'}")) is None
    assert "no record of how" in (tmp_path / "changed/README.md").read_text()
    assert (timm_freq.export(model, tmp_path / "scored", results=scored(model)) / "eval.json").exists()


def test_class_names_stay_text(tmp_path):
    names = [
        "<img src=x>",
        "a|b",
        "**c** _d_ __e__",
        "[d](http://e)",
        "f\n---\n# g",
        "{{ 1 + 1 }}",
        "`h`",
        "&amp;",
        "/m/01",
        "\\",
    ]
    folder = timm_freq.export(narrow_resnet(), tmp_path / "out", label_names=names, dataset_name="x: [y")
    card = ModelCard.load(folder / "README.md")
    (line,) = (token for token in MarkdownIt().parse(card.text) if "10 classes" in token.content)
    assert (
        line.children[-1].content == " with 10 classes: " + ", ".join(name.replace("\n", " ") for name in names) + "."
    )
    assert card.data.datasets is None


def test_local_paths_stay_at_home(tmp_path):
    source = write_folder(narrow_resnet(), tmp_path / "m", held_out_split=str(tmp_path / "mine"))
    for path in timm_freq.export(source, tmp_path / "out").iterdir():
        assert str(tmp_path).encode() not in path.read_bytes()
    model = narrow_resnet()
    with pytest.raises(InputError, match="split is the local path"):
        timm_freq.export(model, tmp_path / "other", results=replace(scored(model), split=str(tmp_path)))


def _swap_activation(model):
    model.act1 = torch.nn.Tanh()
    return model


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (lambda: _swap_activation(narrow_resnet()), {}, "other outputs"),
        (lambda: timm.create_model("test_resnet", block_args={"attn_layer": timm_freq.FPCM}), {}, "cannot write"),
        (lambda: PixelModel(narrow_resnet()), {}, "without PixelModel"),
        (narrow_resnet, {"label_names": CLASSES[1:]}, "10 different names"),
    ],
)
def test_a_model_that_would_not_come_back_is_refused(make, options, message, tmp_path):
    with pytest.raises(InputError, match=message):
        timm_freq.export(make(), tmp_path, **options)
    assert list(tmp_path.iterdir()) == []


def test_a_folder_in_use_is_left_alone(refusal, tmp_path):
    source = write_folder(narrow_resnet(), tmp_path)
    assert "not an empty folder" in refusal("export", "--model", source, "--output", tmp_path)


def test_a_model_that_never_had_the_released_weights_takes_nothing_of_theirs(tmp_path):
    folder = timm_freq.export(timm.create_model("gas_net"), tmp_path)
    assert {path.name for path in folder.iterdir()} == {"config.json", "model.safetensors", "README.md"}
    assert b"accordion" not in (folder / "config.json").read_bytes()


def test_the_authors_words_survive_a_later_push_and_never_rename_known_data(hub, tmp_path):
    source = write_folder(narrow_resnet(), tmp_path / "m", dataset="folder")
    record = replace(scored(timm.create_model(source, pretrained=True)), dataset="folder", split="test")
    timm_freq.export(source, tmp_path / "out", results=record, dataset_name="My pets", notes="Mind the cats.")
    timm_freq.push(f"local-dir:{tmp_path / 'out'}", "me/net")
    card = ModelCard(hub.repos["me/net"].files["README.md"].decode())
    assert (card.data.eval_results[0].dataset_name, "Mind the cats." in card.text) == ("My pets", True)

    record = replace(scored(timm.create_model("gas_net", pretrained=True)), dataset="folder")
    card = (
        timm_freq.export("gas_net", tmp_path / "gas", results=record, dataset_name="Pets") / "README.md"
    ).read_text()
    assert ("| Data | Caltech101" in card, "Pets, classified" in card) == (True, True)


def test_new_weights_are_saved_while_the_hub_that_gave_the_old_ones_is_down(hub, tmp_path):
    timm_freq.push("gas_net.shapes", "me/net")
    model = timm.create_model("hf-hub:me/net", pretrained=True)
    model.head.fc.bias.data += 1
    hub.faults["resolve"] = 503
    assert (timm_freq.export(model, tmp_path / "out") / "model.safetensors").exists()
