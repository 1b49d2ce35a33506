"""Classify image files."""

import argparse

import torch
from timm.data import resolve_input_data_config

from timm_freq.adversarial import PixelModel
from timm_freq.cli.options import add_model_arguments, load_model, positive_int
from timm_freq.data import note_shrinking, pixel_transform, read_image
from timm_freq.models import label_names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("images", nargs="+", metavar="IMAGE")
    parser.add_argument("--topk", type=positive_int, default=3, help="classes to show (default: 3)")


def run(args: argparse.Namespace) -> None:
    model = load_model(args.model, args.device)
    config = resolve_input_data_config(model)
    pixel_model, transform, names = PixelModel(model), pixel_transform(config), label_names(model)
    largest = 0
    for path in args.images:
        image = read_image(path)
        largest = max(largest, min(image.size))
        batch = transform(image)[None].to(pixel_model.mean.device) / 255
        with torch.inference_mode():
            probabilities = pixel_model(batch)[0].softmax(0)
        shares, indices = (top.tolist() for top in probabilities.topk(min(args.topk, len(probabilities))))
        guesses = (
            f"{names[index] if names else index} {share:.1%}" for index, share in zip(indices, shares, strict=True)
        )
        print(f"{path}: {', '.join(guesses)}")
    note_shrinking(largest, config)
