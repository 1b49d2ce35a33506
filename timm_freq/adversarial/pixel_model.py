"""The one bridge between [0, 1] pixels and a model that takes normalised input."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext

import torch
from timm.data import resolve_input_data_config
from torch import Tensor, nn

from timm_freq.errors import InputError


class PixelModel(nn.Module):
    """Wrap a timm model so that it maps (B, C, H, W) pixels in [0, 1] to logits, as attacks expect.

    Args:
        model: A classifier that takes normalised input. It is shared, not copied, and keeps its mode.
        mean, std: One value per channel. They default to those in the model's `pretrained_cfg`.
        amp_dtype: Run the model under autocast in this dtype. Pixels and logits stay in fp32.
    """

    mean: Tensor
    std: Tensor

    def __init__(
        self,
        model: nn.Module,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        *,
        amp_dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if isinstance(model, PixelModel):
            raise InputError("this model is a PixelModel already; wrapping it again would normalise twice")
        if mean is None or std is None:
            if not getattr(model, "pretrained_cfg", None):
                raise InputError("this model has no pretrained_cfg, so PixelModel needs its mean= and std=")
            config = resolve_input_data_config(model)
            mean = config["mean"] if mean is None else mean
            std = config["std"] if std is None else std
        if min(std) <= 0:
            raise InputError(f"std must be positive; got {tuple(std)}")
        self.model = model
        self.amp_dtype = amp_dtype
        self.training = model.training
        device = next(model.parameters(), torch.empty(0)).device
        for name, values in (("mean", mean), ("std", std)):
            statistic = torch.tensor(values, dtype=torch.float32, device=device).view(1, -1, 1, 1)
            self.register_buffer(name, statistic, persistent=False)

    def around(self, other: nn.Module) -> "PixelModel":
        """Wrap another model with the same statistics and precision."""
        return PixelModel(other, self.mean.flatten().tolist(), self.std.flatten().tolist(), amp_dtype=self.amp_dtype)

    def forward(self, pixels: Tensor) -> Tensor:
        if self.mean.shape[1] not in (1, pixels.shape[1]):  # One grey channel would broadcast to three.
            raise InputError(f"the model takes {self.mean.shape[1]} channels; got shape {tuple(pixels.shape)}")
        # A region per call: autocast caches cast weights, and would miss changes made inside a longer one.
        with torch.autocast(pixels.device.type, self.amp_dtype) if self.amp_dtype else nullcontext():
            logits: Tensor = self.model((pixels - self.mean) / self.std)
        return logits.to(pixels.dtype)


@contextmanager
def eval_mode(model: nn.Module) -> Iterator[None]:
    """Switch to eval mode, then give each submodule its own mode back."""
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        yield
    finally:
        for module, training in modes:
            module.training = training
