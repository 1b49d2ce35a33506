"""The package as users get it: installed outside the checkout, and used without a network."""

import json
import os
import re
import subprocess
import sys
import tarfile
import zipfile
from importlib import metadata

import pytest
import skimage.data
import timm
import torch
from packaging.requirements import Requirement
from PIL import Image

from tests.support import CLASSES, ROOT

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]
PROGRAM = """
import json, sys

def refuse_network(event, arguments):
    assert event not in ("socket.connect", "socket.getaddrinfo"), arguments

sys.addaudithook(refuse_network)
import timm, timm_freq
from PIL import Image

model = timm.create_model("fpcm_resnet18", pretrained=True).eval()
transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
logits = model(transform(Image.open("cat.png"))[None])[0]
print(json.dumps([timm_freq.__file__, model.pretrained_cfg["label_names"], logits.tolist()]))
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_classifies_a_photo(source, tmp_path):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.check_call([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT])
        (requirement,) = tmp_path.glob("*.whl")
    subprocess.check_call([*PIP, "install", *OFFLINE, "--target", tmp_path / "site", requirement])
    photo = Image.fromarray(skimage.data.cat())
    photo.save(tmp_path / "cat.png")

    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment)
    file, names, logits = json.loads(output)
    assert file.startswith(str(tmp_path))
    assert tuple(names) == CLASSES
    model = timm.create_model("fpcm_resnet18", pretrained=True).eval()
    transform = timm.data.create_transform(**timm.data.resolve_data_config(model=model))
    torch.testing.assert_close(torch.tensor(logits), model(transform(photo)[None])[0])


def test_the_distributions_pass_twine_and_cap_nothing_that_timm_brings(tmp_path):
    subprocess.check_call([sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT])
    (wheel,), (sdist,) = tmp_path.glob("*.whl"), tmp_path.glob("*.tar.gz")
    subprocess.check_call([sys.executable, "-m", "twine", "check", "--strict", wheel, sdist])
    with zipfile.ZipFile(wheel) as archive, tarfile.open(sdist) as source:
        assert "timm_freq/hub/card.md.jinja" in archive.namelist()
        assert not [name for name in source.getnames() if "/.venv/" in name or name.endswith(".pth.tar")]
        described = archive.read(next(name for name in archive.namelist() if name.endswith("METADATA"))).decode()
    # pip downgrades only to meet a cap: ours, or one of the attack library that we pin.
    lines = [*re.findall(r"Requires-Dist: (.*)", described), *(metadata.requires("pyautoattack") or [])]
    capped = {need.name for need in map(Requirement, lines) if any(spec.operator != ">=" for spec in need.specifier)}
    assert capped == {"pyautoattack"}
