"""A tag whose weights have left the package."""

import pytest
import timm
import torch

from tests.support import ROOT, checkpoint, write_images
from timm_freq import InputError, weights

OLD = "fpcm_resnet18.nfgsm_c10"


@pytest.mark.parametrize(("name", "commit"), weights.RETIRED.items())
def test_the_tag_and_the_changelog_name_the_commit(name, commit, cli, tmp_path):
    with pytest.raises(InputError, match=f"git archive .*{commit}:timm_freq/weights/{name}"):
        timm.create_model(name, pretrained=True)
    status, _, error = cli("export", "--model", name, "--output", tmp_path / "out")
    assert (status, error.count("\n")) == (2, 1)
    assert commit in error
    assert commit in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
    assert name not in timm.list_pretrained()


def test_the_tag_still_takes_weights_from_a_file():
    file = timm.get_pretrained_cfg("fpcm_resnet18").file
    expected = timm.create_model("fpcm_resnet18", pretrained=True)
    for arguments in ({"checkpoint_path": file}, {"pretrained": True, "pretrained_cfg_overlay": {"file": file}}):
        model = timm.create_model(OLD, **arguments)
        assert torch.equal(model.fc.weight, expected.fc.weight)
        assert model.pretrained_cfg["label_names"] == expected.pretrained_cfg["label_names"]


def test_a_run_that_started_from_the_tag_resumes(cli, tmp_path, monkeypatch):
    flags = ["train", "--model", OLD, "--pretrained", "--data-dir", write_images(tmp_path / "pictures", count=2)]
    flags += ["--attack", "fgsm", "--epochs", 2, "--output", tmp_path, "--experiment", "run", "--resume", "auto"]
    with monkeypatch.context() as earlier_release:
        earlier_release.setitem(
            timm.models._registry._model_pretrained_cfgs, OLD, timm.get_pretrained_cfg("fpcm_resnet18")
        )
        assert cli(*flags, "--stop-epoch", 1)[0] == 0
    assert cli(*flags)[0] == 0
    assert checkpoint(tmp_path / "run")["epoch"] == 1
