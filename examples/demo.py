"""Classify a photo and a silhouette with the robust weights, attack them, and draw what happened."""

from pathlib import Path

import skimage.data
import timm
import torch
from matplotlib.figure import Figure
from PIL import Image
from timm.data import create_transform, resolve_data_config

import timm_freq

BUDGETS = (2, 4, 8, 16, 32)  # In 255ths of the pixel range.
HEADING = "fpcm_resnet18, trained for a budget of 8/255. 50-step PGD tries to change its answer."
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
    pictures = {("cat", "photo"): skimage.data.cat(), ("horse", "silhouette"): skimage.data.horse()}

    figure = Figure(figsize=(2 * (len(BUDGETS) + 2), 5.2), layout="constrained")
    figure.suptitle(HEADING)
    print(HEADING)
    rows = figure.subplots(len(pictures), len(BUDGETS) + 2)
    for (first, *panels), ((truth, kind), array) in zip(rows, pictures.items(), strict=True):
        picture = Image.fromarray(array).convert("RGB")
        clean = to_pixels(picture)[None]
        inputs, own_answer = {"No attack": clean}, pixel_model(clean).argmax(1)
        for levels in BUDGETS:
            attack = timm_freq.PGD(threat=timm_freq.Threat(eps=levels / 255), steps=50)
            inputs[f"PGD at {levels}/255"] = attack.until_fooled(pixel_model, clean, own_answer)

        print(f"scikit-image's {kind} of a {truth}, at 32 px:")
        first.imshow(picture)
        first.set_title(f"A {truth}", fontsize=10)
        first.axis("off")
        for panel, (title, pixels) in zip(panels, inputs.items(), strict=True):
            with torch.no_grad():
                share, index = pixel_model(pixels)[0].softmax(0).max(0)
            right = names[index] == truth
            answer = f"{names[index]} {share:.0%} ({'right' if right else 'wrong'})"
            print(f"  {title:<15}{answer}")
            panel.imshow(pixels[0].permute(1, 2, 0).numpy())
            panel.set_title(f"{title}\n{answer}", fontsize=10, color="darkgreen" if right else "firebrick")
            panel.axis("off")
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=110)
    print(f"Saved {PICTURE}. Two pictures are anecdotes: MODEL_CARD.md has the measured accuracy.")


if __name__ == "__main__":
    main()
