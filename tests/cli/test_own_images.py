"""A user's folder, from `train` through `eval` to `predict`."""

import shlex
import shutil

import pytest
import timm
import torch
from PIL import Image

from tests.support import COLOURS, NARROW, checkpoint, same_tensors, summary, write_images
from timm_freq import PixelModel, ResultRecord
from timm_freq.models import label_names

NARROW_FLAGS = ["--model-kwargs", *(f"{key}={value}" for key, value in NARROW.items())]


@pytest.fixture
def pictures(tmp_path):
    return write_images(tmp_path / "my pictures")


@pytest.fixture
def train(cli, tmp_path):
    def train(folder, *flags, experiment="run", status=0):
        quick = ["--epochs", 1, "--attack", "n-fgsm", "--img-size", 16, *NARROW_FLAGS]
        found, _, err = cli(
            "train", "--data-dir", folder, "--output", tmp_path, "--experiment", experiment, *quick, *flags
        )
        assert found == status, err
        return tmp_path / experiment, err

    return train


@pytest.fixture
def score(cli, tmp_path):
    def score(run, folder, *flags):
        results = tmp_path / "r.json"
        results.unlink(missing_ok=True)
        flags = ["--data-dir", folder, "--attack", "pgd", "--results-file", results, *flags]
        status, _, err = cli("eval", "--model", f"local-dir:{run / 'export'}", *flags)
        assert status == 0, err
        return ResultRecord.load(results)

    return score


def test_folder_in_model_out(train, cli, pictures):
    run, log = train(pictures, "--epochs", 6, "--opt", "adamw", "--lr", 0.01, "--val-fraction", 0.25)
    assert "9 of the 36 images are held out" in log
    assert label_names(timm.create_model(f"local-dir:{run / 'export'}", pretrained=True)) == tuple(COLOURS)
    out = cli(*shlex.split(log.partition("Score it with: timm-freq ")[2]), "--attack", "pgd")[1]
    assert "on folder held-out" in out
    assert out.count("100.00%  (95% interval 70.1 to 100.0, 9 images)") == 2
    assert ": red " in cli("predict", "--model", f"local-dir:{run / 'export'}", pictures / "red/0.png")[1]


def test_eval_knows_training_images_after_they_move(train, score, pictures, tmp_path):
    run, _ = train(pictures)
    moved = pictures.rename(tmp_path / "elsewhere")
    write_images(tmp_path / "new", 1, ["red"], seed=1)
    shutil.copy(tmp_path / "new/red/0.png", moved / "red/new.png")
    record = score(run, moved)
    assert (record.num_samples, record.warnings[0][:48]) == (4, "the model had its best epoch chosen on 3 of thes")
    assert score(run, moved, "--split", "val").num_samples == 3
    assert "was trained on 33 of these 37 images" in score(run, moved, "--split", "all").warnings[0]
    assert score(run, tmp_path / "new").warnings == []
    (run / "export/seen_images.json").unlink()
    assert "may be images that it trained on" in score(run, moved).warnings[0]


def test_copies_of_training_images_are_never_scored_by_default(train, score, tmp_path):
    data = tmp_path / "data"
    for seed, (split, count) in enumerate([("train", 6), ("val", 2), ("test", 3)]):
        write_images(data / split, count, ["red", "blue"] if split == "train" else ["red"], seed=seed)
    for split in ("val", "test"):
        shutil.copy(data / "train/red/0.png", data / split / "red/copy.png")
    run, log = train(data)
    assert "12 images in 2 classes, 2 held out" in log
    record = score(run, data)
    assert (record.split, record.num_samples, record.warnings) == (
        "test",
        3,
        ["1 of the split's images were left out, because the model was trained on them"],
    )


def test_a_second_run_remembers_the_first_ones_images_and_class_order(train, score, pictures, tmp_path):
    (tmp_path / "order.txt").write_text("red\nblue\ngreen\n")
    first, _ = train(pictures, "--class-map", tmp_path / "order.txt")
    second, _ = train(
        write_images(tmp_path / "more", seed=1), "--model", f"local-dir:{first / 'export'}", experiment="b"
    )
    assert label_names(timm.create_model(f"local-dir:{second / 'export'}")) == ("red", "blue", "green")
    assert score(second, pictures).num_samples == 3


def test_validation_eval_predict_and_timm_see_the_same_pixels(train, score, cli, tmp_path, monkeypatch):
    data = tmp_path / "data"
    write_images(data / "train", 3)
    photo = write_images(data / "val", 1, ["red"], seed=1) / "red/0.png"
    upright, exif = Image.open(photo).copy(), Image.Exif()
    exif[0x0112] = 6
    upright.rotate(90, expand=True).save(photo, exif=exif)
    inputs, forward = [], PixelModel.forward
    monkeypatch.setattr(PixelModel, "forward", lambda self, x: inputs.append(x) or forward(self, x))

    def first_single_image():
        found = next(x for x in inputs if len(x) == 1)
        inputs.clear()
        return found[0]

    run, _ = train(data, "--crop-pct", 0.8)
    config = timm.data.resolve_data_config(model=timm.create_model(f"local-dir:{run / 'export'}"))
    expected = timm.data.create_transform(**config | {"mean": (0, 0, 0), "std": (1, 1, 1)})(upright)
    assert torch.equal(first_single_image(), expected)
    score(run, data)
    assert torch.equal(first_single_image(), expected)
    cli("predict", "--model", f"local-dir:{run / 'export'}", photo)
    assert torch.equal(first_single_image(), expected)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_workers_do_not_change_the_result(train, pictures):
    runs = [train(pictures, "--scale", 0.3, 1, "--aa", "rand-m9", "-j", j, experiment=f"j{j}")[0] for j in (0, 2)]
    assert summary(runs[0]) == summary(runs[1])
    assert same_tensors(*(checkpoint(run)["state_dict"] for run in runs))


def test_resuming_on_changed_images_is_refused(train, pictures):
    train(pictures, "--epochs", 2, "--stop-epoch", 1)
    Image.new("RGB", (9, 9)).save(pictures / "red/0.png")
    assert "images or their classes have changed" in train(pictures, "--epochs", 2, "--resume", "auto", status=2)[1]


def test_faults_in_the_folder_stop_the_run_before_it_writes(train, tmp_path):
    data = tmp_path / "data"
    write_images(data / "train", 2, ["red"])
    assert "at least two classes" in train(data, status=2)[1]
    write_images(data / "train", 2)
    write_images(data / "val", 1, ["grey"])
    assert "the training split lacks these classes of the data: grey" in train(data, status=2)[1]
    (data / "train/red/bad.jpg").touch()
    run, message = train(data, status=2)
    assert "bad.jpg" in message
    assert not run.exists()


@pytest.mark.parametrize(
    ("splits", "flags"),
    [
        (["train", "dev"], ["--val-split", "dev"]),
        (["seg_train", "seg_test"], ["--train-split", "seg_train"]),
        ([""], []),
    ],
)
def test_the_printed_command_works_even_from_inside_the_data(splits, flags, cli, tmp_path, monkeypatch):
    for seed, split in enumerate(splits):
        write_images(tmp_path / split, 2, seed=seed)
    monkeypatch.chdir(tmp_path)
    log = cli("train", "--data-dir", ".", "--epochs", 1, "--attack", "fgsm", "--img-size", 8, *NARROW_FLAGS, *flags)[2]
    assert "Classes: blue, green, red" in log
    status, _, err = cli(*shlex.split(log.partition("Score it with: timm-freq ")[2]), "--eps", 0)
    assert status == 0, err
