"""From training to another user's program, each step in a process of its own."""

import json
import os
import re
import shutil
import subprocess
import sys

import timm
import torch

from tests.hub.loopback import TOKEN
from tests.support import ROOT, write_images
from timm_freq import PixelModel, ResultRecord
from timm_freq.evaluation import weights_sha256


def python(*arguments, cwd, package=ROOT):
    environment = os.environ | {"PYTHONPATH": str(package)}
    return subprocess.check_output([sys.executable, *map(str, arguments)], cwd=cwd, env=environment, text=True)


def test_fine_tune_evaluate_push_and_run_the_cards_snippet(hub, tmp_path):
    data, model = write_images(tmp_path / "pictures", count=4), f"local-dir:{tmp_path / 'output/train/run/export'}"
    training = ["--model", "fpcm_resnet18", "--pretrained", "--epochs", 1, "--attack", "n-fgsm", "--experiment", "run"]
    python(ROOT / "train.py", *training, "--data-dir", data, cwd=tmp_path)
    record = ["--model", model, "--results-file", tmp_path / "r.json"]
    python("-m", "timm_freq", "eval", *record, "--data-dir", data, "--attack", "fgsm", "--skip-checks", cwd=tmp_path)
    python("-m", "timm_freq", "push", *record, "me/colours", cwd=tmp_path)

    files = hub.repos["me/colours"].files
    for private in (TOKEN, tmp_path, ROOT):
        assert not any(str(private).encode() in content for content in files.values())
    card = files["README.md"].decode()
    assert f"{ResultRecord.load(tmp_path / 'r.json').robust_accuracy:.1f}%" in card
    assert "| Start | fpcm_resnet18." in card
    snippet = re.search(r"```python\n(.*?)```", card, re.DOTALL)[1]
    report = "import json; print(json.dumps([logits.tolist(), names]))"
    logits, names = json.loads(python("-c", snippet + report, cwd=tmp_path).splitlines()[-1])
    local = {}
    exec(snippet.replace("hf-hub:me/colours", model), local)
    torch.testing.assert_close(torch.tensor(logits), local["logits"])
    assert names == ["blue", "green", "red"]


def test_once_published_the_package_needs_no_weights_of_its_own(hub, tmp_path, monkeypatch):
    for folder in ("timm_freq", "hub"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    names = timm.list_pretrained(["fpcm_resnet18.*", "gas_net.*"])
    python("hub/publish.py", "me", "--public", "--only", *names, cwd=tmp_path, package=tmp_path)
    for name in names:
        (tmp_path / "timm_freq/weights" / name / "model.safetensors").unlink()
        repo = hub.repos[f"me/{name}"]
        repo.commits["f" * 40] = repo.files | {"model.safetensors": b"A later commit must not change what a tag loads."}
    monkeypatch.delenv("HF_TOKEN")

    program = f"""
import json, timm, timm_freq
from timm_freq.evaluation import weights_sha256
models = [timm.create_model(name, pretrained=True) for name in {["fpcm_resnet18", *names]}]
digests = [weights_sha256(timm_freq.PixelModel(model)) for model in models]
print(json.dumps([digests, timm_freq.models.read_provenance(models[0]).eps]))
"""
    digests, eps = json.loads(python("-c", program, cwd=tmp_path, package=tmp_path))
    bundled = [timm.create_model(name, pretrained=True) for name in ("fpcm_resnet18", *names)]
    assert (digests, eps) == ([weights_sha256(PixelModel(model)) for model in bundled], 8 / 255)
    assert sum(bool(re.match("GET .*/model.safetensors", request)) for request in hub.requests) == len(names)
