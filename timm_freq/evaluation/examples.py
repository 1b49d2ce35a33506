"""Adversarial examples as 8-bit pictures, which still fool the model when they are read back."""

import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor, nn
from torchvision.transforms.functional import to_pil_image

from timm_freq.adversarial import PGD, Threat
from timm_freq.data import pixel_transform
from timm_freq.evaluation.scoring import Loader, checked_batches, is_correct, scoring

_MOST_TRIED = 64


@dataclass(frozen=True)
class Example:
    """`clean` and `adversarial` are uint8 (C, H, W). The model answers `label` to the one and `answer` to the other."""

    clean: Tensor
    adversarial: Tensor
    label: int
    answer: int


def find_examples(model: nn.Module, loader: Loader, threat: Threat, *, count: int = 8, seed: int = 0) -> list[Example]:
    """Up to `count` examples, by PGD-20 on the first images of a loader of 8-bit images."""
    examples: list[Example] = []
    tried = 0
    with scoring(model) as scored:
        torch.manual_seed(seed)
        for batch in checked_batches(loader, scored.mean.device):
            for images, labels in zip(*(tensor.split(count) for tensor in batch), strict=True):
                clean = (255 * images).round()
                change = 255 * PGD(threat=threat, steps=20)(scored, images, labels) - clean
                # Rounding towards the clean image stays in the ball. The margin keeps 7.99999 levels at 8.
                adversarial = clean + (change + 1e-3 * change.sign()).trunc()
                answers = scored(adversarial / 255).argmax(1)
                good = is_correct(scored, images, labels) & (answers != labels)
                for index in (good & threat.allows(adversarial / 255, images)).nonzero()[:, 0]:
                    pair = (pixels[index].byte().cpu() for pixels in (clean, adversarial))
                    examples.append(Example(next(pair), next(pair), int(labels[index]), int(answers[index])))
                tried += len(labels)
                if len(examples) >= count or tried >= _MOST_TRIED:
                    return examples[:count]
    return examples


def framed(pixels: Tensor, data_config: dict[str, Any]) -> Image.Image | None:
    """A picture that the model's own resize and crop turn back into exactly `pixels`, or None if there is none.

    It is `pixels` inside the margin that the crop cuts off.
    """
    rows, columns = (math.floor(side / data_config["crop_pct"]) - side for side in pixels.shape[1:])
    top, left = round(rows / 2), round(columns / 2)
    image: Image.Image = to_pil_image(F.pad(pixels, (left, columns - left, top, rows - top), value=128))
    return image if torch.equal(pixel_transform(data_config)(image.convert("RGB")), pixels) else None
