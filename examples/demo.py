"""Classify a real photo with ordinary ImageNet weights, attack it, and draw what happened."""

from pathlib import Path

import skimage.data
import timm
import torch
from matplotlib.figure import Figure
from PIL import Image
from timm.data import ImageNetInfo, create_transform, resolve_data_config

import timm_freq

BUDGETS = (0.1, 0.25, 1, 4)  # In 255ths of the pixel range.
PICTURE = Path("output/demo.png")


def main() -> None:
    torch.manual_seed(0)
    model = timm.create_model("fpcm_resnet18_224", pretrained=True).eval()

    # Attacks work on [0, 1] pixels, so PixelModel normalises, not the transform.
    pixel_model = timm_freq.PixelModel(model)
    to_pixels = create_transform(**resolve_data_config(model=model) | {"mean": (0, 0, 0), "std": (1, 1, 1)})
    clean = to_pixels(Image.fromarray(skimage.data.cat()))[None]
    label = pixel_model(clean).argmax(1)

    inputs = {"No attack": clean}
    for levels in BUDGETS:
        attack = timm_freq.PGD(threat=timm_freq.Threat(eps=levels / 255), steps=20)
        inputs[f"PGD at {levels}/255"] = attack(pixel_model, clean, label)

    heading = "fpcm_resnet18_224, which is not robust, under 20-step PGD"
    figure = Figure(figsize=(2.4 * len(inputs), 3.3), layout="constrained")
    figure.suptitle(heading)
    print(f"scikit-image's photo of a cat, and {heading}:")
    for panel, (title, pixels) in zip(figure.subplots(1, len(inputs)), inputs.items(), strict=True):
        with torch.no_grad():
            share, index = pixel_model(pixels)[0].softmax(0).max(0)
        answer = f"{ImageNetInfo().index_to_description(int(index)).partition(',')[0]} {share:.0%}"
        print(f"  {title:<17}{answer}")
        panel.imshow(pixels[0].permute(1, 2, 0))
        panel.set_title(f"{title}\n{answer}", fontsize=10, color="black" if index == label else "firebrick")
        panel.axis("off")
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=110)
    print(f"Saved {PICTURE}. docs/fine-tuning.md trains this model to resist such attacks.")


if __name__ == "__main__":
    main()
