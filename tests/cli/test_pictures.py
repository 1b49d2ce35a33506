"""The report, saved examples, and `explain`."""

import re

import pytest
import torch
from PIL import Image

from tests.support import COLOURS, narrow_resnet, write_folder, write_images
from timm_freq import PixelModel, load_records
from timm_freq.data import pixel_transform
from timm_freq.evaluation import framed

NAMES = ("blue", "<img src=x onerror=alert(1)>$\\bad$", "red")


@pytest.fixture
def pictures(tmp_path):
    folder = write_images(tmp_path / "pictures", count=3)
    (folder / "green").rename(folder / NAMES[1])
    return folder


@pytest.fixture
def model(tmp_path):
    """It tells the three colours apart, and crops its input."""
    network = narrow_resnet(num_classes=3, pretrained_cfg_overlay={"crop_pct": 0.875}).eval()
    colours = torch.tensor(list(COLOURS.values())).view(3, 3, 1, 1).expand(-1, -1, 32, 32) / 255
    with torch.no_grad():
        normalise = PixelModel(network)
        features = network.forward_head(network.forward_features((colours - normalise.mean) / normalise.std), True)
        network.fc.weight.copy_(torch.linalg.pinv(features).T)
        network.fc.bias.zero_()
    return write_folder(network, tmp_path / "model", NAMES)


def test_a_curve_its_report_and_its_examples(cli, refusal, model, pictures, tmp_path):
    flags = ["eval", "--model", model, "--data-dir", pictures, "--attack", "pgd", "--eps", "200/255", "1/255"]
    outputs = [
        "--results-file",
        tmp_path / "x/r.json",
        "--report",
        tmp_path / "r.html",
        "--save-examples",
        tmp_path / "x",
    ]
    status, out, _ = cli(*flags, *outputs)
    small, large = load_records(tmp_path / "x/r.json")
    assert status == 0
    assert small.robust_accuracy > large.robust_accuracy
    page = (tmp_path / "r.html").read_text(encoding="utf-8")
    for record in (small, large):
        assert re.search(rf"Robust, {record.threat} +{record.robust_accuracy:.2f}%", out)
        assert f"<th>{record.threat}</th><td>{record.robust_accuracy:.1f}%" in page
    assert "&lt;img src=x" in page
    assert {source[:22] for source in re.findall(r'<\w+ [^>]*?(?:src|href)="?([^" ]*)', page)} == {
        "data:image/png;base64,"
    }

    files = sorted((tmp_path / "x").glob("*.png"))
    assert files
    for file, line in zip(files, cli("predict", "--model", model, "--topk", 1, *files)[1].splitlines(), strict=True):
        truth, answer = file.stem.partition("-")[2].split("-as-")
        assert truth != answer == re.sub(r"\W+", "_", line.removeprefix(f"{file}: ").rpartition(" ")[0])[:30]
    assert "choose another --report" in refusal(*flags, "--report", tmp_path / "r.html")


@pytest.mark.parametrize("crop_pct", [1.0, 0.95, 0.875, 0.7])
@pytest.mark.parametrize("input_size", [(3, 32, 32), (1, 45, 45), (3, 24, 40)])
def test_a_framed_picture_comes_through_the_models_transform_unchanged(input_size, crop_pct):
    config = {"input_size": input_size, "crop_pct": crop_pct, "interpolation": "bicubic", "mean": (0,), "std": (1,)}
    pixels = torch.randint(256, input_size, dtype=torch.uint8)
    assert torch.equal(pixel_transform(config)(framed(pixels, config).convert("RGB")), pixels)


def test_explain_draws_each_kind_and_keeps_an_earlier_picture(cli, refusal, model, pictures, tmp_path):
    image = pictures / NAMES[1] / "0.png"
    for arguments in (
        ["spectrum", "--model", model, "gas_net.shapes", "--img-size", 16, 48, "--data-dir", pictures],
        ["gradcam", "--model", model, image],
        ["cutoff", "--model", "gas_net.shapes", image],
    ):
        output = tmp_path / "new" / f"{arguments[0]}.png"
        assert cli("explain", *arguments, "--output", output)[:2] == (0, f"{output}\n")
        assert Image.open(output).format == "PNG"
    assert "no trained head" in refusal("predict", "--model", "glp_net", image)
    assert "exists" in refusal("explain", *arguments, "--output", output)
    assert "no global stream" in refusal("explain", "cutoff", "--model", model, image, "--output", tmp_path / "a.png")
