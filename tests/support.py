"""Small models and data that several test modules use."""

import csv
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch import nn

from timm_freq import PixelModel
from timm_freq.models import Provenance, save_folder

ROOT = Path(__file__).parent.parent
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
NARROW = {"channels": (8, 8, 16, 16), "layers": (1, 1, 1, 1)}
TINY_BACKBONE = {"backbone_args": {"channels": (8, 8, 16, 16), "layers": (1, 1, 1, 1)}}


class FakeCIFAR10:
    """Stands in for torchvision's reader. Each class is a colour, under noise."""

    base_folder = "cifar-10-batches-py"
    classes = CLASSES

    def __init__(self, root, train, download):
        self.targets = [index % 10 for index in range(100 if train else 40)]
        colours = np.random.default_rng(0).integers(20, 236, (10, 1, 1, 3))
        noise = np.random.default_rng(int(train)).integers(-20, 20, (len(self.targets), 32, 32, 3))
        self.data = (colours[self.targets] + noise).astype(np.uint8)


COLOURS = {"blue": (30, 30, 220), "green": (30, 220, 30), "red": (220, 30, 30)}


def write_images(folder, count=12, classes=tuple(COLOURS), seed=0):
    """Class folders of noisy pictures in the colour that names them. Returns `folder`."""
    rng = np.random.default_rng(seed)
    for name in classes:
        (folder / name).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            pixels = np.array(COLOURS.get(name, (128, 128, 128))) + rng.integers(-25, 25, (40, 48, 3))
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{index}.png")
    return folder


def summary(folder):
    """A run's rows, without their timings."""
    with (folder / "summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    return [{key: float(value) for key, value in row.items() if key != "train_seconds"} for row in rows]


def checkpoint(folder, name="last.pth.tar"):
    return torch.load(folder / name, weights_only=True)


def narrow_resnet(**kwargs):
    return timm.create_model("fpcm_resnet18", **NARROW, **kwargs)


def linear_model(num_classes, size=4):
    linear = nn.Sequential(nn.Flatten(), nn.Linear(3 * size * size, num_classes))
    return PixelModel(linear, mean=(0, 0, 0), std=(1, 1, 1)).eval()


def interior_images(count, size=4):
    """Far enough from 0 and 1 that the box never binds."""
    return 0.3 + 0.4 * torch.rand(count, 3, size, size)


def write_folder(model, folder, label_names=CLASSES, **overrides):
    fields = {
        "attack": "pgd",
        "objective": "ce",
        "norm": "linf",
        "eps": 2 / 255,
        "resolution": [32, 32],
        "dataset": "torch/cifar10",
        "train_split": "train",
        "held_out_split": "val",
        "started_from": None,
        "epoch": 0,
        "selected_by": "robust_top1",
    }
    save_folder(model, folder, label_names=label_names, provenance=Provenance(**fields | overrides))
    return f"local-dir:{folder}"


def same_tensors(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)
