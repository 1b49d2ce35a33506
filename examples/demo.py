"""Classify a real photo with the robust weights, attack it, and draw what happened."""

from pathlib import Path

import skimage.data
import timm
import torch
from matplotlib.figure import Figure
from PIL import Image
from timm.data import create_transform, resolve_data_config

import timm_freq

BUDGETS = (2, 4, 8, 16, 32)  # In 255ths of the pixel range. The model was trained for 8.
PICTURE = Path("output/demo.png")


def main() -> None:
    torch.manual_seed(0)
    model = timm.create_model("fpcm_resnet18", pretrained=True).eval()
    cfg = timm.get_pretrained_cfg("fpcm_resnet18")
    assert cfg and cfg.label_names
    names = list(cfg.label_names)

    # Attacks work on [0, 1] pixels, so PixelModel normalises, not the transform.
    pixel_model = timm_freq.PixelModel(model)
    to_pixels = create_transform(**resolve_data_config(model=model) | {"mean": (0, 0, 0), "std": (1, 1, 1)})
    photo = Image.fromarray(skimage.data.cat())
    clean, label = to_pixels(photo)[None], torch.tensor([names.index("cat")])

    inputs = {"No attack": clean}
    for levels in BUDGETS:
        attack = timm_freq.PGD(threat=timm_freq.Threat(eps=levels / 255), steps=50)
        inputs[f"PGD at {levels}/255"] = attack(pixel_model, clean, label)

    figure = Figure(figsize=(2 * (len(inputs) + 1), 2.8), layout="constrained")
    figure.suptitle("fpcm_resnet18, trained for a budget of 8/255, under 50-step PGD")
    first, *panels = figure.subplots(1, len(inputs) + 1)
    first.imshow(photo)
    first.set_title("The photo", fontsize=10)
    first.axis("off")
    print("scikit-image's photo of a cat, at 32 px. The model was trained for a budget of 8/255.")
    for panel, (title, pixels) in zip(panels, inputs.items(), strict=True):
        with torch.no_grad():
            share, index = pixel_model(pixels)[0].softmax(0).max(0)
        right = bool(index == label)
        answer = f"{names[index]} {share:.0%} ({'right' if right else 'wrong'})"
        print(f"  {title:<15}{answer}")
        panel.imshow(pixels[0].permute(1, 2, 0))
        panel.set_title(f"{title}\n{answer}", fontsize=10, color="darkgreen" if right else "firebrick")
        panel.axis("off")
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=110)
    print(f"Saved {PICTURE}. One photo is an anecdote: MODEL_CARD.md has the measured accuracy.")


if __name__ == "__main__":
    main()
