"""Training the classifier alone. All before it runs once, in eval mode, so its weights and statistics stay put."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from tqdm import tqdm

from timm_freq.adversarial import PixelModel, eval_mode
from timm_freq.data import ImageSet
from timm_freq.data.image_set import Request
from timm_freq.errors import InputError
from timm_freq.training.feed import Feed
from timm_freq.training.world import World


class _PreLogits(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        features: Tensor = self.model.forward_head(self.model.forward_features(x), pre_logits=True)
        return features


def classifier_of(model: PixelModel, drop: float | None = None) -> nn.Module:
    """The model's own last layer, as a function of `FeatureFeed`'s batches."""
    return nn.Sequential(nn.Dropout(drop or 0.0), model.model.get_classifier())  # type: ignore[operator]


def check_head_only(model: Any, world: World) -> None:
    if not isinstance(classifier := model.get_classifier(), nn.Linear):
        raise InputError(f"--head-only needs one linear classifier; this model has a {type(classifier).__name__}")
    if world.size > 1:
        raise InputError("--head-only runs in one process; start it without torchrun")


class FeatureFeed(Feed):
    """Freezes `model` but for its classifier, and serves what that would get for each image, from memory."""

    def __init__(self, model: PixelModel, *arguments: Any) -> None:
        super().__init__(*arguments)
        model.requires_grad_(False)
        classifier_of(model).requires_grad_(True)
        self._extractor = model.around(_PreLogits(model.model))
        self._features: dict[int, Tensor] = {}

    def prepare(self) -> None:
        for images in (self.train_set, self.held_out):
            batches = tqdm(
                images.batches(self.validation_batch_size, self.workers), "Features", leave=False, disable=None
            )
            # Copies: a class token is a view, which would keep all the image's tokens alive.
            with torch.no_grad(), eval_mode(self._extractor):
                parts = [self._extractor(pixels.to(self.world.device)).to("cpu", copy=True) for pixels, _ in batches]
            self._features[id(images)] = torch.cat(parts)

    def _load(self, images: ImageSet, requests: list[Request]) -> Iterator[tuple[Tensor, Tensor]]:
        return ((self._features[id(images)][positions], images.labels[positions]) for positions, _ in requests)

    def _augmented(self, images: Tensor, labels: Tensor, epoch: int) -> tuple[Tensor, Tensor]:
        return images, labels

    def _resized(self, images: Tensor, epoch: int) -> Tensor:
        return images
