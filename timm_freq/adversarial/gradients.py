"""Gradients that survive float16."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

LossAndLogits = Callable[[], tuple[Tensor, Tensor]]

_FLOAT16_SCALES = (2.0**12, 2.0**8, 2.0**4, 1.0, 2.0**-4)


def scaled_gradients(
    model: object, loss_and_logits: LossAndLogits, inputs: Sequence[Tensor]
) -> tuple[list[Tensor], Tensor, Tensor]:
    """The loss's gradients for `inputs`, the loss and the logits. No `.grad` is written.

    In float16 a confident image's gradient rounds to zero, which would end its attack unnoticed. So for a
    `PixelModel` in that precision the loss is scaled up, by the largest factor that does not overflow.
    """
    if getattr(model, "amp_dtype", None) != torch.float16:
        loss, logits = loss_and_logits()
        return list(torch.autograd.grad(loss, inputs, materialize_grads=True)), loss, logits
    for scale in _FLOAT16_SCALES:
        loss, logits = loss_and_logits()
        gradients = [grad / scale for grad in torch.autograd.grad(loss * scale, inputs, materialize_grads=True)]
        if all(grad.isfinite().all() for grad in gradients):
            break
    return gradients, loss, logits
