"""Adversarial weight perturbation (Wu et al., 2020)."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from timm_freq.adversarial.gradients import LossAndLogits, scaled_gradients


def perturb_weights(model: nn.Module, loss: LossAndLogits, gamma: float) -> Callable[[], None]:
    """Move each trainable weight tensor up the gradient of the loss, by `gamma` times its own norm.

    Biases and norm layers stay, and so do the model's buffers and `.grad`. Call the returned function after the
    backward pass, and before the optimiser's step, to get the exact weights back.
    """
    weights = [parameter for parameter in model.parameters() if parameter.ndim > 1 and parameter.requires_grad]
    buffers = list(model.buffers())
    restore_weights, restore_buffers = _snapshot(list(weights)), _snapshot(buffers)
    gradients, _, _ = scaled_gradients(model, loss, weights)
    restore_buffers()
    with torch.no_grad():
        for weight, gradient in zip(weights, gradients, strict=True):
            weight.add_(gradient * (gamma * weight.norm() / (gradient.norm() + 1e-20)))
    return restore_weights


def _snapshot(tensors: list[Tensor]) -> Callable[[], None]:
    copies = [tensor.detach().clone() for tensor in tensors]

    def restore() -> None:
        with torch.no_grad():
            for tensor, copy in zip(tensors, copies, strict=True):
                tensor.copy_(copy)

    return restore
