"""The conditions under which a model is scored, and the checks of what goes in and comes out."""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from tqdm import tqdm

from timm_freq.adversarial import PixelModel, check_pixels
from timm_freq.errors import InputError
from timm_freq.layers import set_cutoff

Loader = Iterable[Sequence[Tensor]]


def clean_accuracy(model: nn.Module, loader: Loader) -> float:
    """The per cent of images classified correctly, under the same conditions as `evaluate`."""
    with scoring(model) as scored:
        batches = tqdm(checked_batches(loader, scored.mean.device), "Clean images", leave=False, disable=None)
        correct = torch.cat([is_correct(scored, images, labels) for images, labels in batches])
    return 100 * int(correct.sum()) / len(correct)


@contextmanager
def scoring(model: nn.Module) -> Iterator[PixelModel]:
    """A frozen fp32 copy in eval mode, outside the caller's autocast, inference mode and random state."""
    pixel_model = model if isinstance(model, PixelModel) else PixelModel(model)
    device = pixel_model.mean.device
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
        torch.random.fork_rng(range(torch.cuda.device_count()) if device.type == "cuda" else []),
    ):
        scored = copy.deepcopy(pixel_model).float().eval().requires_grad_(False)
        scored.amp_dtype = None
        set_cutoff(scored, 1.0)  # The model at rest is the one that the hash names.
        if hasattr(scored.model, "pretrained_cfg"):  # Other networks may flatten their maps with `view`.
            scored.to(memory_format=torch.channels_last)
        yield scored


def checked_batches(loader: Loader, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    empty = True
    for images, labels in loader:
        check_pixels(images)
        if labels.shape != images.shape[:1] or labels.is_floating_point():
            raise InputError(f"labels must be one integer an image; got {labels.dtype} of shape {tuple(labels.shape)}")
        empty = False
        yield images.detach().to(device, torch.float32), labels.to(device, torch.int64)
    if empty:
        raise InputError("the loader yields no images")


def finite_logits(model: PixelModel, images: Tensor) -> Tensor:
    logits: Tensor = model(images)
    if not logits.isfinite().all():
        raise InputError("the model's outputs are not finite, so it cannot be scored")
    return logits


def is_correct(model: PixelModel, images: Tensor, labels: Tensor) -> Tensor:
    logits = finite_logits(model, images)
    low, high = (int(value) for value in labels.aminmax())
    if low < 0 or high >= logits.shape[1]:
        raise InputError(f"labels run from {low} to {high}, but the model's classes are 0 to {logits.shape[1] - 1}")
    return logits.argmax(1) == labels
