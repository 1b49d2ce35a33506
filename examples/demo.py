"""Classify a real photo with ordinary ImageNet weights, attack it, and draw what happened."""

from pathlib import Path

import skimage.data
import timm
import torch
from matplotlib.figure import Figure
from PIL import Image
from timm.data import ImageNetInfo, create_transform, resolve_data_config

import timm_freq

BUDGETS = (0.5, 1, 2, 4)  # In 255ths of the pixel range.
CATS = range(281, 286)  # ImageNet's five kinds of house cat.
PICTURE = Path("output/demo.png")


def main() -> None:
    torch.manual_seed(0)
    model = timm.create_model("fpcm_resnet18_224", pretrained=True).eval()

    # Attacks work on [0, 1] pixels, so PixelModel normalises, not the transform.
    pixel_model = timm_freq.PixelModel(model)
    to_pixels = create_transform(**resolve_data_config(model=model) | {"mean": (0, 0, 0), "std": (1, 1, 1)})
    clean = to_pixels(Image.fromarray(skimage.data.cat()))[None]
    is_cat = torch.isin(torch.arange(1000), torch.tensor(CATS))

    def cat_or_not(pixels: torch.Tensor) -> torch.Tensor:
        """Turning one kind of cat into another would be no great feat."""
        logits = pixel_model(pixels)
        return torch.stack([logits[:, is_cat].logsumexp(1), logits[:, ~is_cat].logsumexp(1)], dim=1)

    inputs = {"No attack": clean}
    for levels in BUDGETS:
        attack = timm_freq.PGD(threat=timm_freq.Threat(eps=levels / 255), steps=20)
        inputs[f"PGD at {levels}/255"] = attack(cat_or_not, clean, torch.tensor([0]))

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
        panel.set_title(f"{title}\n{answer}", fontsize=10, color="black" if is_cat[index] else "firebrick")
        panel.axis("off")
    PICTURE.parent.mkdir(exist_ok=True)
    figure.savefig(PICTURE, dpi=110)
    print(f"Saved {PICTURE}. docs/fine-tuning.md trains this model to resist such attacks.")


if __name__ == "__main__":
    main()
