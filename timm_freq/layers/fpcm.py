"""The Frequency Preference Control Module (Bu, Huang and Cui, 2023) and its cutoff schedule."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

from timm_freq.errors import InputError
from timm_freq.layers.blend import blend, spatial_mean
from timm_freq.layers.filters import low_pass

# The filters branch on shapes and strides, so FX keeps each as one call.
torch.fx.wrap("blend")
torch.fx.wrap("low_pass")
torch.fx.wrap("spatial_mean")

START_BETA = 1 / 2


class FPCM(nn.Module):
    """Re-weight the low and high frequencies of each channel: alpha * low + (1 - alpha) * (x - low).

    Maps (B, C, H, W) to the same shape, dtype and memory format, for any H and W.

    Args:
        channels: C.
        alpha: A fixed weight in [0, 1]. None learns alpha = (1 + sigmoid(gate(spatial mean of x))) / 2.
        beta: The Gaussian's cutoff, as a share of the map's size.
        gate: "depthwise" (2C parameters) or "dense" (C^2 + C).
        spectrum: "2d" filters rows and columns. "flat" filters the flattened map, as the authors' code does.
        boundary: "wrap" joins opposite edges, as the DFT does. "reflect" mirrors each edge.
        identity_init: For a trained network. The output is doubled and alpha = (1 + tanh(gate)) / 2 starts at 1/2,
            so the layer starts as the identity. The sigmoid reaches 1/2 only where its gradient is gone.
        act_layer: Ignored. timm's EfficientNet blocks pass it to whatever fills their `se_layer` slot.
    """

    cutoff: Tensor

    def __init__(
        self,
        channels: int,
        alpha: float | None = None,
        beta: float = 1 / 8,
        gate: str = "depthwise",
        spectrum: str = "2d",
        boundary: str = "wrap",
        identity_init: bool = False,
        act_layer: type[nn.Module] | None = None,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if alpha is not None and not 0 <= alpha <= 1:
            raise InputError(f"alpha must be in [0, 1], or None to learn it; got {alpha}")
        if not 0 < beta <= 1:
            raise InputError(f"beta is a share of the map's size, in (0, 1]; got {beta}")
        if gate not in ("depthwise", "dense"):
            raise InputError(f"gate must be 'depthwise' or 'dense'; got {gate!r}")
        if spectrum not in ("2d", "flat"):
            raise InputError(f"spectrum must be '2d' or 'flat'; got {spectrum!r}")
        if boundary not in ("wrap", "reflect") or (boundary, spectrum) == ("reflect", "flat"):
            raise InputError(f"boundary must be 'wrap' or, with the '2d' spectrum, 'reflect'; got {boundary!r}")
        if identity_init and alpha is not None:
            raise InputError(f"identity_init starts a learned alpha at 1/2, so alpha must be None; got {alpha}")
        self.alpha = None if alpha is None else float(alpha)
        self.beta = float(beta)
        self.spectrum = spectrum
        self.boundary = boundary
        self.identity_init = identity_init
        groups = channels if gate == "depthwise" else 1
        self.gate = (
            nn.Conv2d(channels, channels, 1, groups=groups, device=device, dtype=dtype) if alpha is None else None
        )
        if identity_init:
            for parameter in self.parameters():
                nn.init.zeros_(parameter)
        # The beta in use. As a buffer it can change without recompiling, and it is never saved.
        self.register_buffer("cutoff", torch.full((), self.beta, device=device, dtype=dtype), persistent=False)

    def init_non_persistent_buffers(self) -> None:
        """Return to the constructor's beta. timm calls this after building on the meta device."""
        self.cutoff.fill_(self.beta)

    def forward(self, x: Tensor) -> Tensor:
        flat, reflect = self.spectrum == "flat", self.boundary == "reflect"
        # With mix = 2 alpha - 1, the output is (1 - mix) / 2 * x + mix * low.
        if self.gate is not None:
            score = self.gate(spatial_mean(x))
            mix = score.tanh() if self.identity_init else score.sigmoid()
            return blend(x, mix.to(x.dtype), 2.0 if self.identity_init else 1.0, self.cutoff, flat, reflect)
        alpha = self.alpha
        assert alpha is not None
        return torch.add(x * (1 - alpha), low_pass(x, self.cutoff, flat, reflect), alpha=2 * alpha - 1)

    def alphas(self, x: Tensor) -> Tensor:
        """(B, C): the weight that each channel of `x` gives to its low frequencies."""
        if self.gate is None:
            assert self.alpha is not None
            return x.new_full(x.shape[:2], self.alpha)
        score: Tensor = self.gate(spatial_mean(x)).flatten(1)
        return (1 + (score.tanh() if self.identity_init else score.sigmoid())) / 2

    def extra_repr(self) -> str:
        options = ("alpha", "beta", "spectrum", "boundary", "identity_init")
        return ", ".join(f"{name}={getattr(self, name)!r}" for name in options)


def set_cutoff(model: nn.Module, progress: float) -> None:
    """Move every FPCM in `model` along the schedule: beta is 1/2 at progress 0 and the layer's own at 1."""
    if not 0 <= progress <= 1:
        raise InputError(f"progress runs from 0 to 1; got {progress}")
    for layer in model.modules():
        if isinstance(layer, FPCM):
            layer.cutoff.fill_(layer.beta + (START_BETA - layer.beta) * (1 - progress))


@contextmanager
def scheduled_cutoff(model: nn.Module, progress: float) -> Iterator[None]:
    """Hold the scheduled beta for one step, attack and backward pass included, then put the model at rest."""
    set_cutoff(model, progress)
    try:
        yield
    finally:
        set_cutoff(model, 1.0)
