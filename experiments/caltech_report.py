"""Print the tables of the results in caltech_results/, and draw their curves and the Grad-CAM comparison."""

import argparse
import json
from pathlib import Path

import skimage.data
import torch
from caltech import BUDGETS, FEW, LARGE, SEEDS, SMALL
from matplotlib.figure import Figure
from PIL import Image
from tables import paired_gain, share, table
from timm.data import resolve_input_data_config

from timm_freq.data import pixel_transform
from timm_freq.evaluation import wilson_interval
from timm_freq.explain import grad_cam
from timm_freq.hub.figures import with_interval
from timm_freq.models import label_names, open_model

RESULTS, IMAGES = Path(__file__).parent / "caltech_results", Path(__file__).parent.parent / "docs/images"
BACKBONES = {"resnet18": "ResNet-18", "inception_v3": "Inception-v3"}
MODELS = {
    name: title for key, text in BACKBONES.items() for name, title in ((key, text), (f"glp_{key}", f"`glp_{key}`"))
}


def masks(model: str) -> dict[str, str]:
    correct: dict[str, str] = json.loads((RESULTS / f"{model}.json").read_bytes())["correct"]
    return correct


def gain(backbone: str, score: str) -> str:
    return paired_gain(masks(f"glp_{backbone}")[score], masks(backbone)[score])


def tables() -> list[str]:
    clean = [
        [
            title,
            with_interval(share(found["top-1"]), len(found["top-1"])),
            *(f"{share(found[k]):.1f}%" for k in ("top-5", "top-10")),
        ]
        for name, title in MODELS.items()
        for found in [masks(name)]
    ]
    scores = {"top-1": "Clean top-1, all images"} | {
        f"{a} {eps}": f"{a.upper()} at {eps}, 202 images" for a in ("fgsm", "pgd") for eps in BUDGETS[:2]
    }
    gains = [[title, *(gain(backbone, score) for backbone in BACKBONES)] for score, title in scores.items()]

    def row(title: str, score: str) -> list[str]:
        return [title, *(str(found[score][:FEW].count("1")) if score in found else "" for found in map(masks, MODELS))]

    attacks = {"pgd": "PGD", "apgd-ce": "APGD-CE", "pinned": "PGD, radius pinned", "transfer": "PGD on the backbone"}

    def left_by_all(found: dict[str, str], eps: float) -> int:
        each = [found[score][:FEW] for name in attacks if (score := f"{name} {eps}") in found]
        return sum("0" not in bits for bits in zip(*each, strict=True))

    few = [
        row("No attack", "clean"),
        *(row(f"{title}, {BUDGETS[0]}", f"{name} {BUDGETS[0]}") for name, title in attacks.items()),
        [f"All of those, {BUDGETS[0]}", *(str(left_by_all(masks(name), BUDGETS[0])) for name in MODELS)],
        row("Square on those left", f"square after gradients {BUDGETS[0]}"),
        *(row(f"{title}, {SMALL}", f"{name} {SMALL}") for name, title in attacks.items()),
        *(row(f"{title}, {LARGE}", f"{name} {LARGE}") for name, title in (("pgd", "PGD"), ("square", "Square"))),
    ]
    names = [f"pgd {SMALL}", *(f"pgd seed {seed} {SMALL}" for seed in range(1, SEEDS))]
    seeds = [
        [title, ", ".join(str(masks(name)[score].count("1")) for score in names)] for name, title in MODELS.items()
    ]
    return [
        table(["Model", "Top-1 (95% interval)", "Top-5", "Top-10"], *clean),
        table(["GLP's gain, in points", *(f"Over {title}" for title in BACKBONES.values())], *gains),
        table(["Model", f"Left of 202 by PGD at {SMALL}, for each seed"], *seeds),
        table([f"Left of {FEW}", *MODELS.values()], *few),
    ]


def draw_curves(path: Path) -> None:
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    grid = figure.subplots(2, 2, sharex=True, sharey=True)
    for attack, row in zip(("fgsm", "pgd"), grid, strict=True):
        for (backbone, title), axes in zip(BACKBONES.items(), row, strict=True):
            for model, label in ((backbone, "Backbone alone"), (f"glp_{backbone}", "GLP")):
                found = [masks(model)[score] for score in ("clean", *(f"{attack} {eps}" for eps in BUDGETS))]
                ticks = [str(eps) for eps in (0, *BUDGETS)]
                axes.plot(ticks, list(map(share, found)), "o-", label=label, markersize=4)
                axes.fill_between(
                    ticks, *zip(*(wilson_interval(share(m), len(m)) for m in found), strict=True), alpha=0.2
                )
            axes.set_title(f"{title} under {attack.upper()}", fontsize="medium")
            axes.grid(alpha=0.3)
    grid[0, 0].legend()
    figure.supxlabel("Linf budget, in [0, 1] pixel units", fontsize="medium")
    figure.supylabel("Accuracy on 202 test images, % (95% interval)", fontsize="medium")
    figure.savefig(path, dpi=90)


def draw_grad_cam(backbone: str, path: Path) -> None:
    """On scikit-image's cup of coffee (Rachel Michetti, CC0)."""
    figure = Figure(figsize=(9, 2.6), layout="constrained")
    panels: list[tuple[str, torch.Tensor | None]] = [("Input", None)]
    for title, model in (("ResNet-18", open_model(backbone)), ("GLP", open_model("glp_resnet18"))):
        pixels = pixel_transform(resolve_input_data_config(model))(Image.fromarray(skimage.data.coffee())) / 255
        heats, (answer,) = grad_cam(model, pixels[None])
        name = (label_names(model) or ())[answer]
        panels += [(f"{title}, {stream}: {name}", heat[0]) for stream, heat in heats.items()]
    for axes, (title, overlay) in zip(figure.subplots(1, len(panels)), panels, strict=True):
        axes.imshow(pixels.permute(1, 2, 0))
        if overlay is not None:
            axes.imshow(overlay, cmap="inferno", alpha=0.6, vmin=0, vmax=1)
        axes.set_title(title, fontsize="medium")
        axes.axis("off")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--grad-cam", metavar="MODEL", help="ResNet-18, trained alike, to draw beside glp_resnet18")
    args = parser.parse_args()
    print("\n\n".join(tables()))
    draw_curves(IMAGES / "caltech.png")
    if args.grad_cam:
        draw_grad_cam(args.grad_cam, IMAGES / "gradcam.jpg")
