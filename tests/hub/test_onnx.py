import copy
import json
import logging
import subprocess
import sys

import onnx
import pytest
import skimage.data
import timm
import torch
import torch.nn.functional as F
from torch import nn

from tests.support import NARROW, ROOT, TINY_BACKBONE, narrow_resnet, same_tensors
from timm_freq import FPCM, InputError, PixelModel, add_fpcm
from timm_freq.hub.onnx import export_onnx, probe_images
from timm_freq.layers import RADII, EntropyFilter


def photos(input_size):
    """Five images that are not the export's own: a batch size that it has neither traced nor checked."""
    channels, *size = input_size
    pictures = [getattr(skimage.data, name)() for name in ("cat", "astronaut", "coffee", "rocket", "colorwheel")]
    batches = (torch.from_numpy(picture).permute(2, 0, 1)[None, :channels] / 255 for picture in pictures)
    return torch.cat([F.interpolate(batch, size, mode="area") for batch in batches])


def sized(*input_size):
    channels = input_size[0]
    overlay = {"input_size": input_size, "mean": (0.45,) * channels, "std": (0.23,) * channels}
    return {"in_chans": channels, "pretrained_cfg_overlay": overlay}


def as_if_trained(model):
    """With open gates and statistics of its own, so that the logits depend on the image and on every layer."""
    for layer in model.modules():
        if isinstance(layer, FPCM) and layer.gate:
            nn.init.normal_(layer.gate.bias)
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
            nn.init.ones_(layer.weight)
    input_size = model.pretrained_cfg["input_size"]
    with torch.no_grad():
        PixelModel(model.train())(torch.cat([photos(input_size), probe_images(input_size)]))
    return model.eval()


def few_radii(model):
    """Most of an export's time goes to the search's loop."""
    model.gas.filter.search.radii = list(RADII[::7])
    return model


def run(proto, images):
    import onnxruntime  # noqa: PLC0415  # After export_onnx, which turns its telemetry off.

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    return [torch.from_numpy(output) for output in session.run(None, {"pixels": images.numpy()})]


def metadata(path):
    return {entry.key: json.loads(entry.value) for entry in onnx.load(path).metadata_props}


def assert_agrees(model, path):
    images = photos(model.pretrained_cfg["input_size"])
    with torch.no_grad():
        expected = PixelModel(model)(images)
    assert expected.std(0).max() > 0.01
    torch.testing.assert_close(run(onnx.load(path), images)[0], expected, atol=1e-4, rtol=0)


class Tiny(nn.Module):
    """The channels' means, through `finish`."""

    num_classes = 3

    def __init__(self, finish):
        super().__init__()
        self.finish = finish
        self.pretrained_cfg = {"input_size": (3, 8, 8), "mean": (0, 0, 0), "std": (1, 1, 1)}

    def forward(self, x):
        return self.finish(x.mean((2, 3)))


def drifting(offset, scale=1):
    return Tiny(lambda x: scale * x + (offset if torch.compiler.is_compiling() else 0))


@pytest.fixture(scope="module")
def shapes(tmp_path_factory):
    model, path = timm.create_model("gas_net.shapes", pretrained=True).eval(), tmp_path_factory.mktemp("onnx") / "m"
    export_onnx(model, path)
    return model, path


FAMILIES = {
    "flat, fixed alpha": lambda: narrow_resnet(spectrum="flat", alpha=0.9, **sized(3, 56, 54)),
    "wrn": lambda: timm.create_model("fpcm_wrn28_10", depth=10, width=1),
    "hooked graft": lambda: add_fpcm(timm.create_model("test_byobnet", **sized(3, 64, 96))),
    "grey glp": lambda: few_radii(timm.create_model("glp_resnet18", **TINY_BACKBONE, **sized(1, 64, 48))),
}
SLOW_FAMILIES = {
    "twin": lambda: narrow_resnet(fpcm=False),
    "224": lambda: timm.create_model("fpcm_resnet18_224", **NARROW),
    "convnext graft": lambda: timm.create_model("fpcm_graft", backbone="test_convnext", ls_init_value=1.0),
    "glp_net": lambda: timm.create_model("glp_net", backbone="test_efficientnet"),
    "glp_inception_v3": lambda: timm.create_model("glp_inception_v3"),
}


@pytest.mark.parametrize("name", [*FAMILIES, *(pytest.param(name, marks=pytest.mark.slow) for name in SLOW_FAMILIES)])
def test_each_family_gives_its_logits_from_pixels(name, tmp_path):
    model, path = as_if_trained((FAMILIES | SLOW_FAMILIES)[name]()), tmp_path / "model.onnx"
    assert export_onnx(model, path) <= 1e-4
    assert list(tmp_path.iterdir()) == [path]
    assert_agrees(model, path)


def test_a_model_in_training_is_exported_in_fp32_at_rest_and_left_as_it_was(tmp_path):
    model = as_if_trained(narrow_resnet(drop_rate=0.5)).to(torch.bfloat16, memory_format=torch.channels_last).train()
    before = copy.deepcopy(model)
    export_onnx(model, tmp_path / "model.onnx")
    assert all(module.training for module in model.modules())
    assert all(parameter.requires_grad and parameter.dtype == torch.bfloat16 for parameter in model.parameters())
    assert same_tensors(model.state_dict(), before.state_dict())
    assert_agrees(before.float().eval(), tmp_path / "model.onnx")


def test_the_radius_search_is_in_the_graph_with_the_same_histograms(shapes):
    model, path = shapes
    assert_agrees(model, path)
    proto, images = onnx.load(path), torch.cat([photos((3, 96, 96)), probe_images((3, 96, 96))])
    (choice,) = (node for node in proto.graph.node if node.op_type == "ArgMax")
    for name in (choice.input[0], choice.output[0]):
        proto.graph.output.add(name=name)
    _, entropies, indices = run(proto, images)
    normalised = (images - 0.5) / 0.5
    assert [RADII[index] for index in indices] == model.gas.radius(normalised).tolist()
    torch.testing.assert_close(entropies, model.gas.filter.entropies(normalised), atol=1e-7, rtol=0)


@pytest.mark.parametrize("input_size", [(3, 32, 32), (1, 96, 96), (3, 224, 160)])
def test_the_checks_images_have_different_radii(input_size):
    images = probe_images(input_size)
    assert images.shape[1:] == input_size
    assert len(EntropyFilter().radius(images).unique()) >= 4


def test_the_file_describes_its_input_and_its_classes(shapes):
    _, path = shapes
    onnx.checker.check_model(path, full_check=True)
    graph = onnx.load(path).graph
    assert {
        value.name: [dim.dim_param or dim.dim_value for dim in value.type.tensor_type.shape.dim]
        for value in (*graph.input, *graph.output)
    } == {"pixels": ["batch", 3, 96, 96], "logits": ["batch", 2]}
    assert metadata(path) == {
        "label_names": ["circle", "square"],
        "preprocessing": {"input_size": [3, 96, 96], "interpolation": "bicubic", "crop_pct": 1, "crop_mode": "center"},
    }


def test_the_file_holds_no_path_or_stack_trace(shapes):
    content = shapes[1].read_bytes()
    assert [text for text in (str(ROOT), sys.prefix, '.py"', "stack_trace", "pkg.") if text.encode() in content] == []


def test_names_that_do_not_fit_the_head_are_left_out(tmp_path):
    model = Tiny(torch.sin)
    model.pretrained_cfg["label_names"] = ["circle", "square"]
    export_onnx(model, tmp_path / "model.onnx")
    assert list(metadata(tmp_path / "model.onnx")) == ["preprocessing"]


def test_the_largest_difference_is_returned(tmp_path):
    assert export_onnx(drifting(torch.tensor([0, -8e-5, 2e-5])), tmp_path / "m") == pytest.approx(8e-5, abs=1e-6)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (drifting(1.2e-4), r"differs from PyTorch by 1\.2\de-04"),
        (drifting(1e-3, scale=200), r"on logits of up to 1\d\d; the limit is 1e-04"),
        (drifting(torch.nan), "differs from PyTorch by nan"),
        (Tiny(lambda x: x + 1 if x.shape[0] == 1 else x), r"differs from PyTorch by 1\.00e\+00"),
        (Tiny(lambda x: x / 0), "not all finite"),
        (Tiny(lambda x: x if x.sum() > 0 else -x), "cannot export .*data-dependent"),
        (Tiny(lambda x: x.view(2, 3)), "cannot export"),
        (Tiny(torch.special.bessel_j0), "cannot export .*bessel_j0"),
    ],
    ids=["drift", "large logits", "nan", "batch of one", "infinite", "branch", "fixed batch", "unknown operator"],
)
def test_a_failure_is_one_line_and_leaves_the_old_file(model, message, tmp_path, capfd):
    path = tmp_path / "model.onnx"
    path.write_bytes(b"old")
    with pytest.raises(InputError, match=message) as failure:
        export_onnx(model, path)
    assert "\n" not in str(failure.value)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], b"old")
    assert capfd.readouterr() == ("", "")
    assert logging.getLogger().isEnabledFor(logging.ERROR)


@pytest.mark.parametrize("package", ["onnx", "onnxruntime", "onnxscript"])
def test_a_missing_package_names_the_extra(package, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InputError, match=r"pip install 'timm_freq\[onnx\]'"):
        export_onnx(Tiny(torch.sin), tmp_path / "model.onnx")
    assert not any(tmp_path.iterdir())


PROGRAM = """
import pathlib, sys, torch
from timm_freq.hub.onnx import export_onnx

assert not [name for name in sys.modules if name.startswith("onnx")]
model = torch.nn.Flatten()
model.pretrained_cfg = {"input_size": (3, 2, 2)}
export_onnx(model, pathlib.Path(sys.argv[1]))
"""


def test_a_new_process_imports_onnx_late_and_prints_nothing(tmp_path):
    command = [sys.executable, "-c", PROGRAM, tmp_path / "model.onnx"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
