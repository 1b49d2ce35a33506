"""Classify image files."""

import argparse
import logging

import torch
from timm.data import create_transform, resolve_input_data_config

from timm_freq.cli.options import add_model_arguments, load_model, positive_int
from timm_freq.data import read_image
from timm_freq.models import label_names

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("images", nargs="+", metavar="IMAGE")
    parser.add_argument("--topk", type=positive_int, default=3, help="classes to show (default: 3)")


def run(args: argparse.Namespace) -> None:
    model = load_model(args)
    config = resolve_input_data_config(model)
    transform, names = create_transform(**config), label_names(model)
    channels, size = config["input_size"][0], min(config["input_size"][1:])
    largest = 0
    for path in args.images:
        image = read_image(path)
        largest = max(largest, min(image.size))
        batch = transform(image.convert("L") if channels == 1 else image)[None]
        with torch.inference_mode():
            probabilities = model(batch.to(next(model.parameters()).device))[0].softmax(0)
        shares, indices = (top.tolist() for top in probabilities.topk(min(args.topk, len(probabilities))))
        guesses = (
            f"{names[index] if names else index} {share:.1%}" for index, share in zip(indices, shares, strict=True)
        )
        print(f"{path}: {', '.join(guesses)}")
    if size <= 64 and largest >= 4 * size:
        logger.info("Note: this model sees %d px, so it shrank your images up to %d times.", size, largest // size)
