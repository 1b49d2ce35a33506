"""Small models and data that several test modules use."""

from pathlib import Path

import numpy as np
import timm
import torch
from torch import nn

from timm_freq import PixelModel
from timm_freq.models import Provenance, save_folder

ROOT = Path(__file__).parent.parent
CLASSES = ("airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck")
NARROW = {"channels": (8, 8, 16, 16), "layers": (1, 1, 1, 1)}


class FakeCIFAR10:
    """Stands in for torchvision's reader. Each class is a colour, under noise."""

    base_folder = "cifar-10-batches-py"
    classes = CLASSES

    def __init__(self, root, train, download):
        self.targets = [index % 10 for index in range(100 if train else 40)]
        colours = np.random.default_rng(0).integers(20, 236, (10, 1, 1, 3))
        noise = np.random.default_rng(int(train)).integers(-20, 20, (len(self.targets), 32, 32, 3))
        self.data = (colours[self.targets] + noise).astype(np.uint8)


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
