"""What both sides of a row share. A workload is a function that sets itself up and returns a `Run`."""

import os
from collections.abc import Callable
from typing import Any

import timm
import torch
from torch import Tensor

from timm_freq import PixelModel
from timm_freq.data import open_collection

Run = Callable[[int], Any]  # Takes a seed. An attack returns its number of survivors.

BATCH, ATTACKED, EPS, STEP = 128, 32, 8 / 255, 2 / 255
MAPS = ((64, 32), (128, 16), (256, 8), (512, 4))  # ResNet-18's channels and sides.
SGD: dict[str, Any] = {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4}


def network(*, fpcm: bool = True) -> PixelModel:
    model = timm.create_model("fpcm_resnet18", fpcm=fpcm)
    model.load_state_dict(timm.create_model("fpcm_resnet18", pretrained=True).state_dict(), strict=fpcm)
    return PixelModel(model)


def first_images(split: str, count: int) -> tuple[Tensor, Tensor]:
    images = open_collection("torch/cifar10", os.environ["DATA_DIR"]).load(split)
    pixels, labels = next(iter(images.batches(count)))
    return pixels.contiguous(), labels


def repeated(times: int, work: Callable[[], object]) -> Run:
    def run(_seed: int) -> None:
        for _ in range(times):
            work()

    return run


def through_maps(layers: list[Callable[[Tensor], Tensor]], **options: Any) -> Run:
    """Forward and backward through a layer for each of `MAPS`, five times."""
    maps = [torch.randn(BATCH, channels, side, side).to(**options).requires_grad_() for channels, side in MAPS]
    pairs = [(layer, x, torch.randn_like(x)) for layer, x in zip(layers, maps, strict=True)]

    def work() -> None:
        for layer, x, grad in pairs:
            x.grad = None
            layer(x).backward(grad)

    return repeated(5, work)
