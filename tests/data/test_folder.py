import shutil
import unicodedata

import pytest
import torch
from PIL import Image

from tests.support import write_images
from timm_freq import InputError
from timm_freq.data import SeenImages, hold_out, open_collection


def load(folder, split="train", **options):
    return open_collection("", str(folder), **options).load(split)


def classes(images):
    return [images.label_names[label] for label in images.labels]


def test_a_cluttered_folder_reads_as_the_clean_one(tmp_path, caplog):
    clean = load(write_images(tmp_path, 2)).checked()
    for junk in (".ipynb_checkpoints/a.png", "__MACOSX/red/._0.png", "red/._0.png", "red/Thumbs.db", "red/notes.txt"):
        (tmp_path / junk).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / junk).write_bytes(b"junk")
    (tmp_path / "labels.csv").touch()
    (tmp_path / "empty").mkdir()
    (tmp_path / "red/loop").symlink_to(tmp_path / "red")
    (tmp_path / "blue/0.png").rename(tmp_path / "blue/0.JPG")
    (tmp_path / "green/more").mkdir()
    (tmp_path / "green/1.png").rename(tmp_path / "green/more/1.png")
    assert load(tmp_path).checked().fingerprint() == clean.fingerprint()
    assert "Left out 1 files without an image suffix" in caplog.text


def test_every_usual_format_is_found(tmp_path):
    suffixes = ["jpg", "jpeg", "png", "webp", "bmp", "tif", "tiff", "gif"]
    (tmp_path / "a").mkdir()
    for suffix in suffixes:
        Image.new("RGB", (9, 9)).save(tmp_path / "a" / f"x.{suffix}")
    assert len(load(tmp_path).checked()) == len(suffixes)


def test_classes_sort_naturally_and_accents_have_one_spelling(tmp_path):
    write_images(tmp_path, 1, ["c10", "c2", unicodedata.normalize("NFD", "été"), "犬"])
    assert load(tmp_path).label_names == ("c2", "c10", "\u00e9t\u00e9", "犬")


def test_a_class_called_train_is_not_a_split(tmp_path):
    assert load(write_images(tmp_path, 1, ["bus", "test", "train"])).label_names == ("bus", "test", "train")


def test_splits_are_found_by_their_usual_names_and_matched_by_class_name(tmp_path):
    write_images(tmp_path / "Training", 1)
    write_images(tmp_path / "valid", 1, ["red"])
    assert classes(load(tmp_path, "val").relabel(load(tmp_path).label_names)) == ["red"]
    with pytest.raises(InputError, match="no test split; it has: Training, valid"):
        load(tmp_path, "test")


def test_splits_with_other_names_are_never_taken_for_classes(tmp_path):
    for split in ("seg_train", "seg_test"):
        write_images(tmp_path / split, 1)
    with pytest.raises(InputError, match="look like splits"):
        load(tmp_path)
    assert classes(load(tmp_path, "seg_train")) == ["blue", "green", "red"]
    assert load(tmp_path, ".").label_names == ("seg_test", "seg_train")


def test_loose_images_are_refused(tmp_path):
    shutil.copy(write_images(tmp_path, 1) / "red/0.png", tmp_path)
    with pytest.raises(InputError, match=r"1 images outside any class folder, such as 0\.png"):
        load(tmp_path)


def test_a_class_map_picks_and_orders_classes_and_counts_the_rest(tmp_path, caplog):
    (tmp_path / "map.txt").write_bytes("red\r\n\r\nblue \r\n".encode("utf-8-sig"))
    images = load(write_images(tmp_path, 2), class_map=tmp_path / "map.txt")
    assert (images.label_names, images.labels.tolist()) == (("red", "blue"), [1, 1, 0, 0])
    assert "Left out 2 images" in caplog.text


def test_every_unreadable_file_is_listed_by_path(tmp_path):
    write_images(tmp_path, 2)
    (tmp_path / "red/0.png").write_bytes((tmp_path / "red/0.png").read_bytes()[:200])
    (tmp_path / "blue/empty.jpg").touch()
    (tmp_path / "blue/gone.jpg").symlink_to("absent")
    Image.new("L", (3000, 2)).save(tmp_path / "green/strip.png")
    with pytest.raises(InputError, match="4 of 9 images") as error:
        load(tmp_path).checked()
    for name in ("red/0.png", "blue/empty.jpg", "blue/gone.jpg", "green/strip.png"):
        assert str(tmp_path / name) in str(error.value)


def test_the_held_out_share_is_stratified_and_follows_content(tmp_path):
    write_images(tmp_path / "a", 10)
    write_images(tmp_path / "a", 1, ["rare"])
    train, held = hold_out(load(tmp_path / "a").checked(), 0.2, SeenImages())
    assert classes(held) == ["blue", "blue", "green", "green", "red", "red"]
    assert len(train) == 25

    for path in list((tmp_path / "a").rglob("*.png")):
        shutil.copy(path, path.with_stem(f"copy of {path.stem}"))
    doubled = load(tmp_path / "a").checked()
    train_twice, held_twice = hold_out(doubled, 0.2, SeenImages())
    assert torch.equal(held_twice.digests.unique(), held.digests.unique())
    assert not train_twice.among(held_twice.digests).any()
    assert not hold_out(doubled, 0.2, SeenImages(trained=held.digests))[1].among(held.digests).any()


def test_folders_doubled_by_an_archive_are_seen_through(tmp_path):
    write_images(tmp_path / "training_set/training_set", 1)
    write_images(tmp_path / "test_set/test_set", 1, ["red", "blue"])
    with pytest.raises(InputError, match="look like splits"):
        load(tmp_path)
    assert classes(load(tmp_path, "training_set")) == ["blue", "green", "red"]
