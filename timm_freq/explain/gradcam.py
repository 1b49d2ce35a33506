"""Grad-CAM (Selvaraju et al., 2017), for each stream of a model."""

from collections.abc import Mapping
from typing import Any

import torch
import torch.nn.functional as F
from matplotlib.figure import Figure
from torch import Tensor, nn

from timm_freq.adversarial import check_pixels
from timm_freq.errors import InputError
from timm_freq.evaluation.scoring import scoring
from timm_freq.models import GLP


def grad_cam(model: nn.Module, images: Tensor) -> tuple[dict[str, Tensor], Tensor]:
    """Heat maps (B, H, W) in [0, 1] by stream, for the model's own answers (B,) to pixels in [0, 1]."""
    check_pixels(images)
    with scoring(model) as scored, torch.enable_grad():
        network: Any = scored.model
        maps: dict[str, Tensor] = {}
        if isinstance(network, GLP):
            network.local.register_forward_hook(lambda _, __, levels: maps.update({"local stream": levels[-1]}))
            network.gas.register_forward_hook(lambda _, __, output: maps.update({"global stream": output}))
        features = network.forward_features(((images.to(scored.mean) - scored.mean) / scored.std).requires_grad_())
        if features.ndim != 4 or getattr(network, "output_fmt", "NCHW") != "NCHW":
            raise InputError("Grad-CAM needs a CNN, whose features are channels-first maps")
        maps = maps or {"last map": features}
        best, answers = network.forward_head(features).max(1)
        gradients = torch.autograd.grad(best.sum(), list(maps.values()))
    heats = {}
    for (name, activation), gradient in zip(maps.items(), gradients, strict=True):
        heat = (gradient.mean((2, 3), keepdim=True) * activation.detach()).sum(1, keepdim=True).relu()
        heat = F.interpolate(heat, images.shape[2:], mode="bilinear")[:, 0]
        heats[name] = (heat / heat.amax((1, 2), keepdim=True).clamp_min(1e-30)).cpu()
    return heats, answers.cpu()


def plot_grad_cam(pixels: Tensor, heats: Mapping[str, Tensor], title: str) -> Figure:
    """One image (C, H, W) beside its heat maps (H, W)."""
    figure = Figure(figsize=(2.6 * (1 + len(heats)), 3.1), layout="constrained")
    figure.suptitle(title, parse_math=False)
    for axes, (name, heat) in zip(figure.subplots(1, 1 + len(heats)), {"input": None, **heats}.items(), strict=True):
        axes.imshow(pixels.expand(3, -1, -1).permute(1, 2, 0).numpy())
        if heat is not None:
            axes.imshow(heat.numpy(), cmap="inferno", alpha=0.6, vmin=0, vmax=1)
        axes.set_title(name, fontsize="medium")
        axes.axis("off")
    return figure
