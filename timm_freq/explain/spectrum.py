"""How much of each layer's output is fine detail: the measurement of the FPCM paper's Figure 3."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from statistics import fmean
from typing import Any

import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from timm_freq.errors import InputError
from timm_freq.evaluation.scoring import Loader, checked_batches, scoring
from timm_freq.layers import FPCM


@dataclass(frozen=True)
class Spectrum:
    """Means over the images, by layer name and in the order of the layers. Only FPCM layers have an alpha."""

    high_shares: dict[str, float]
    alphas: dict[str, float]


def high_share(maps: Tensor) -> Tensor:
    """For each of (B, C, H, W): the share of its variance at over a quarter cycle a pixel, along either axis."""
    power = torch.fft.fft2(maps - maps.mean((2, 3), keepdim=True)).abs().square().sum(1)
    rows, columns = (torch.fft.fftfreq(side, device=maps.device).abs() > 0.25 for side in maps.shape[2:])
    share: Tensor = (power * (rows[:, None] | columns)).sum((1, 2)) / power.sum((1, 2)).clamp_min(1e-30)
    return share


def measure_spectrum(model: nn.Module, loader: Loader) -> Spectrum:
    """The high-frequency share after each block of a timm CNN's stages, on batches of [0, 1] pixels."""
    shares: dict[str, list[float]] = defaultdict(list)
    alphas: dict[str, list[float]] = defaultdict(list)

    def note(name: str, layer: nn.Module, inputs: tuple[Tensor], output: Any) -> None:
        if isinstance(output, Tensor) and output.ndim == 4 and min(output.shape[2:]) > 1:
            shares[name] += high_share(output).tolist()
            if isinstance(layer, FPCM):
                alphas[name] += layer.alphas(inputs[0]).mean(1).tolist()

    with scoring(model) as scored:  # A copy, so the hooks go with it.
        for name, layer in _blocks(scored.model).items():
            layer.register_forward_hook(partial(note, name))
        for images, _ in checked_batches(loader, scored.mean.device):
            scored(images)
    if not shares:
        raise InputError("this model has no stages of channels-first maps, so it has no spectrum to show")
    return Spectrum(*({name: fmean(values) for name, values in table.items()} for table in (shares, alphas)))


def _blocks(model: Any) -> dict[str, nn.Module]:
    levels = getattr(model, "feature_info", []) if getattr(model, "output_fmt", "NCHW") == "NCHW" else []
    modules = dict(model.named_modules())
    blocks: dict[str, nn.Module] = {}
    for tap in (level["module"] for level in levels if level["module"] in modules):
        name = f"{tap}.blocks" if f"{tap}.blocks" in modules else tap
        stage = modules[name]
        parts = stage.named_children() if isinstance(stage, nn.Sequential) else []
        blocks |= {f"{name}.{part}": block for part, block in parts} or {name: stage}
    return blocks | {name: layer for name, layer in modules.items() if isinstance(layer, FPCM)}


def plot_spectra(spectra: Mapping[str, Spectrum]) -> Figure:
    """A panel for each named model, on one scale."""
    figure = Figure(figsize=(5.2 * len(spectra), 4), layout="constrained")
    panels = figure.subplots(1, len(spectra), sharey=True, squeeze=False)[0]
    for axes, (title, spectrum) in zip(panels, spectra.items(), strict=True):
        names, shares = list(spectrum.high_shares), [100 * share for share in spectrum.high_shares.values()]
        bars = axes.bar(
            names, shares, color=["tab:orange" if name in spectrum.alphas else "tab:blue" for name in names]
        )
        alphas = [
            f"\N{GREEK SMALL LETTER ALPHA} {spectrum.alphas[n]:.2f}" if n in spectrum.alphas else "" for n in names
        ]
        axes.bar_label(bars, alphas, fontsize="small", rotation=90, padding=3)
        axes.set_title(title, parse_math=False)
        axes.margins(y=0.2)
        axes.tick_params("x", labelrotation=90, labelsize="small")
    panels[0].set_ylabel("High-frequency share (%)")
    return figure
