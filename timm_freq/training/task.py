"""The timm task that turns a batch of pixels into an adversarial training loss."""

from contextlib import nullcontext

import torch
from timm.task import ClassificationTask
from torch import Tensor, nn

from timm_freq.adversarial import NFGSM, Attack, PixelModel, eval_mode, kl_divergence


class AdversarialTask(ClassificationTask):
    """Train on an attack's examples with cross-entropy or, given a `trades_weight`, with TRADES.

    The trainable module is the bare timm model, so checkpoints and weight averages hold timm's own keys.
    """

    def __init__(
        self,
        pixel_model: PixelModel,
        attack: Attack | None,
        *,
        trades_weight: float | None = None,
        smoothing: float = 0.0,
    ) -> None:
        criterion = nn.CrossEntropyLoss(label_smoothing=smoothing)
        super().__init__(pixel_model.model, criterion, device=pixel_model.mean.device, verbose=False)
        self.pixel_model = pixel_model
        self.attack = attack
        self.trades_weight = trades_weight

    def forward(self, input: Tensor, target: Tensor) -> dict[str, Tensor]:
        """Map pixels in [0, 1] and labels to the `loss`, and the `output` logits on the attacked images."""
        output = self.pixel_model(self._examples(input, target))
        if self.trades_weight is None:
            return {"loss": self.criterion(output, target), "output": output}
        clean = self.pixel_model(input)  # Its own pass: one joint batch would mix the batch-norm statistics.
        loss = self.criterion(clean, target) + self.trades_weight * kl_divergence(clean, output)
        return {"loss": loss, "output": output}

    def _examples(self, images: Tensor, target: Tensor) -> Tensor:
        if self.attack is None:
            return images
        # Each attack keeps its authors' mode: batch statistics for N-FGSM, running ones for PGD.
        with nullcontext() if isinstance(self.attack, NFGSM) else eval_mode(self.pixel_model):
            if self.trades_weight is not None:
                # Cross-entropy against the clean prediction has the gradient of the KL divergence from it.
                with torch.no_grad():
                    target = self.pixel_model(images).softmax(1)
            return self.attack(self.pixel_model, images, target)
