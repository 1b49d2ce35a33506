import json
from dataclasses import replace

import caltech
import timm
import torch
from split_folder import deal

from tests.support import TINY_BACKBONE, write_images
from timm_freq import PixelModel
from timm_freq.data import open_collection, pixel_transform


def test_the_split_is_stratified_seeded_and_keeps_no_copy(tmp_path):
    write_images(tmp_path, count=10)
    (tmp_path / "red/copy.png").write_bytes((tmp_path / "blue/0.png").read_bytes())
    splits = deal(tmp_path, without=["green"])
    assert [sum(path.parent.name == "red" for path in files) for files in splits.values()] == [6, 2, 2]
    assert len({path.read_bytes() for files in splits.values() for path in files}) == 20
    assert deal(tmp_path, without=["green"]) == splits != deal(tmp_path, without=["green"], seed=1)


def test_the_pinned_attack_meets_one_radius_and_leaves_the_search_in_place():
    model, x, used = (
        PixelModel(timm.create_model("gas_net", pretrained=True)).eval(),
        torch.full((2, 3, 32, 32), 0.5),
        [],
    )
    search = model.model.gas.filter.search

    def note(*_):
        used.append(len(search._forward_hooks))

    model.register_forward_pre_hook(note)
    caltech.pinned_pgd(model, 0.1, x, torch.arange(2))
    assert (used, len(search._forward_hooks)) == ([1] * 5, 0)


def test_a_run_scores_two_images_a_class_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(caltech, "QUERIES", 5)
    model = PixelModel(timm.create_model("glp_net", num_classes=3, **TINY_BACKBONE)).eval()
    images = open_collection("", str(write_images(tmp_path / "data", count=4))).load("train")
    images = replace(images, transform=pixel_transform({"input_size": (3, 32, 32), "mean": (0,), "std": (1,)}))
    assert images.labels[caltech.two_of_each_class(images)].bincount().tolist() == [2, 2, 2]
    monkeypatch.setattr(caltech, "apgd_ce", lambda model, eps, pixels, labels: pixels)
    caltech.run(model, images, caltech.Scores(tmp_path / "r.json", model, "m"), model)
    correct = json.loads((tmp_path / "r.json").read_bytes())["correct"]
    pixels, labels = next(iter(images.batches(12)))
    assert correct["top-1"] == "".join(map(str, (model(pixels).argmax(1) == labels).int().tolist()))
    assert correct["top-5"] == "1" * 12
    caltech.run(None, images, caltech.Scores(tmp_path / "r.json", model, "m"), model)
