"""Hugging Face data sets and WebDataset shards give the pixels and labels of the folder that they were made from."""

import json
from dataclasses import replace

import datasets
import pytest
import torch
import webdataset
from torchvision.transforms.functional import pil_to_tensor

from tests.support import COLOURS, NARROW, write_images
from timm_freq import InputError
from timm_freq.data import open_collection
from timm_freq.training import load_config, train


@pytest.fixture
def files(tmp_path):
    return sorted(write_images(tmp_path / "pictures", 6).rglob("*.png"))


def write_shards(files, folder):
    for shard in range(2):
        with webdataset.TarWriter(str(folder / f"part-{shard}.tar")) as sink:
            for index, path in enumerate(files[9 * shard : 9 * shard + 9]):
                sink.write(
                    {"__key__": str(index), "png": path.read_bytes(), "cls": list(COLOURS).index(path.parent.name)}
                )
    split = {"name": "train", "filenames": ["part-0.tar", "part-1.tar"], "shard_lengths": [9, 9], "num_samples": 18}
    (folder / "_info.json").write_text(json.dumps({"splits": {"train": split}}))
    return "wds/"


def write_parquet(files, folder):
    features = datasets.Features({"image": datasets.Image(), "label": datasets.ClassLabel(names=list(COLOURS))})
    rows = {"image": [{"bytes": path.read_bytes()} for path in files], "label": [path.parent.name for path in files]}
    datasets.Dataset.from_dict(rows, features).to_parquet(folder / "hub" / "train.parquet")
    return f"hfds/{folder / 'hub'}"


def everything(collection):
    return next(iter(replace(collection.load("train"), transform=pil_to_tensor).batches(99)))


@pytest.mark.parametrize("write", [write_shards, write_parquet])
def test_the_images_match_the_folders_and_train(write, files, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    dataset = write(files, tmp_path)
    found, expected = (
        everything(open_collection(*each)) for each in ((dataset, str(tmp_path)), ("", str(tmp_path / "pictures")))
    )
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    settings = {"dataset": dataset, "data_dir": tmp_path, "output": tmp_path / "runs", "model_kwargs": NARROW}
    config = (train(load_config(None, settings | {"epochs": 1, "attack": "fgsm"})) / "export/config.json").read_text()
    assert json.loads(config)["num_classes"] == 3
    assert str(tmp_path) not in config


def test_a_truncated_shard_is_named(files, tmp_path):
    write_shards(files, tmp_path)
    (tmp_path / "part-1.tar").write_bytes((tmp_path / "part-1.tar").read_bytes()[:6000])
    with pytest.raises(InputError, match=r"part-1\.tar"):
        open_collection("wds/", str(tmp_path)).load("train").checked()
