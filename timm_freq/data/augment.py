"""Augmentation of whole batches of [0, 1] pixels, drawn from torch's global generator."""

import torch
import torch.nn.functional as F
from torch import Tensor


def crop_and_flip(images: Tensor, *, padding: int, hflip: float) -> Tensor:
    """Shift each image by up to `padding` pixels, mirroring its edges, and flip it with probability `hflip`."""
    batch, _, height, width = images.shape
    padded = F.pad(images, (padding,) * 4, mode="reflect")
    windows = padded.unfold(2, height, 1).unfold(3, width, 1)
    top, left = torch.randint(2 * padding + 1, (2, batch))
    cropped = windows[torch.arange(batch), :, top, left]
    flipped = (torch.rand(batch, 1, 1, 1) < hflip).to(images.device)
    return torch.where(flipped, cropped.flip(3), cropped)


def resize(images: Tensor, size: tuple[int, int]) -> Tensor:
    """Resample to `size` (height, width) with antialiasing."""
    if images.shape[2:] == size:
        return images
    return F.interpolate(images, size, mode="bilinear", antialias=True).clamp(0, 1)
