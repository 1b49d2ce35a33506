"""Do models that learnt plain circles and squares name a compound figure by its large shape or by its small ones?"""

import argparse
import json
from itertools import islice
from pathlib import Path

import torch
from navon_final import compound_figures
from timm.data import resolve_input_data_config

from timm_freq import InputError, PixelModel
from timm_freq.data import SHAPES, navon_figures, pixel_transform, plain_shapes
from timm_freq.evaluation import weights_sha256
from timm_freq.models import label_names, open_model
from timm_freq.runtime import describe_hardware, keep_freed_memory


def draw(folder: Path) -> None:
    """3,000 plain shapes to train on, and 600 compound figures, by their global label, to choose settings on."""
    figures = ((image, large) for image, large, _ in navon_figures(600))
    for split, pictures in (("train", plain_shapes(3000)), ("val", figures)):
        for name in SHAPES:
            (folder / split / name).mkdir(parents=True)
        for index, (image, label) in enumerate(pictures):
            image.save(folder / split / SHAPES[label] / f"{index}.png", compress_level=1)


@torch.no_grad()
def score(name: str, count: int) -> dict[str, object]:
    """Accuracy in per cent on the figures of the second generator, which nothing else may use."""
    model = open_model(name).eval()
    if label_names(model) != SHAPES:
        raise InputError(f"{name} must have the classes {SHAPES}; it has {label_names(model)}")
    pixel_model, transform = PixelModel(model), pixel_transform(resolve_input_data_config(model))
    figures, hits = compound_figures(count), torch.zeros(2)
    while batch := list(islice(figures, 32)):
        answers = pixel_model(torch.stack([transform(image) for image, *_ in batch]) / 255).argmax(1)
        hits += (answers[:, None] == torch.tensor([labels for _, *labels in batch])).sum(0)
    by_global, by_local = (100 * hit / count for hit in hits.tolist())
    return {
        "model": model.pretrained_cfg["architecture"],  # type: ignore[index]
        "weights_sha256": weights_sha256(pixel_model),
        "num_samples": count,
        "global_accuracy": by_global,
        "local_accuracy": by_local,
        "hardware": describe_hardware(pixel_model.mean.device),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("draw", help=draw.__doc__).add_argument("folder", type=Path)
    commands.add_parser("score", help="print a model's record, as JSON").add_argument("model")
    args = parser.parse_args()
    keep_freed_memory()
    try:
        if args.command == "draw":
            draw(args.folder)
        else:
            print(json.dumps(score(args.model, 4152), indent=2))
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
