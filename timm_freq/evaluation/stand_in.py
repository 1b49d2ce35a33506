"""A faster copy of a model for the reference attacks to search, which always names the same class as the model."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from timm_freq.adversarial import PixelModel, folded, has_fast_convolutions

_CLOSE = 1e-3  # Of the largest logit. The copy's logits differ from the model's by a few parts in a million.


@contextmanager
def stand_in(model: PixelModel, images: Tensor) -> Iterator[nn.Module]:
    """The same function in fp32, folded and with Winograd's convolutions. Where those do not apply, `model` itself."""
    if not has_fast_convolutions(model):
        yield model
        return
    fast = copy.deepcopy(model)
    with folded(fast, images):
        yield Refereed(fast, model)


class Refereed(nn.Module):
    """The logits of `fast`, but those of `model` for an image whose class rounding might decide.

    FAB walks along the decision boundary. A hit that only the copy accepted would end its search and not count.
    """

    def __init__(self, fast: nn.Module, model: nn.Module) -> None:
        super().__init__()
        self.fast, self.model = fast, model

    def forward(self, images: Tensor) -> Tensor:
        logits: Tensor = self.fast(images)
        first, second = logits.topk(2).values.unbind(1)
        (rows,) = torch.where(~(first - second > _CLOSE * logits.abs().amax(1)))
        return logits.index_put((rows,), self.model(images[rows])) if len(rows) else logits
