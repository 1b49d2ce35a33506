"""Let the reference APGD stop working on an image once that image has fallen.

APGD treats the images of a batch independently, so the survivors meet the very same iterates.
"""

from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn

_MARGIN = 1e-3  # Far above fp32 rounding. A narrower hit counts too, but the search goes on for a surer one.


class _AllFallen(Exception):
    pass


class _Search:
    """Stands in for the model in one run of APGD. `searched` gives the gradients, and `judge` the verdicts."""

    def __init__(self, searched: nn.Module, judge: nn.Module, images: Tensor, labels: Tensor) -> None:
        self.searched, self.judge, self.labels = searched, judge, labels
        self.examples, self.correct = images.clone(), torch.ones_like(labels, dtype=torch.bool)
        self._active = self.correct.clone()

    def __call__(self, images: Tensor) -> Tensor:
        (rows,) = self._active.nonzero(as_tuple=True)
        logits: Tensor = self.searched(images[rows])
        if (wrong := logits.argmax(1) != self.labels[rows]).any():
            self._note(images.detach()[rows[wrong]], logits.detach()[wrong], rows[wrong])
        return logits.new_zeros(len(images), logits.shape[1]).index_put((rows,), logits)

    @torch.no_grad()
    def _note(self, images: Tensor, logits: Tensor, rows: Tensor) -> None:
        logits, labels = logits if self.judge is self.searched else self.judge(images), self.labels[rows]
        hits = logits.argmax(1) != labels
        self.examples[rows[hits]], self.correct[rows[hits]] = images[hits], False
        self._active[rows] = logits.amax(1) - logits.gather(1, labels[:, None])[:, 0] <= _MARGIN
        if not self._active.any():
            raise _AllFallen


def exit_early(apgd: Any, searched: nn.Module | None = None) -> None:
    """Change one of pyautoattack's APGD objects. With `searched`, a cheaper copy, its own model only checks hits."""
    judge, whole_run = apgd.model, apgd.attack_single_run

    def run(images: Tensor, labels: Tensor) -> tuple[None, Tensor, None, Tensor]:
        apgd.model = search = _Search(judge if searched is None else searched, judge, images, labels)
        with suppress(_AllFallen):
            whole_run(images, labels)
        apgd.model = judge
        return None, search.correct, None, search.examples

    apgd.attack_single_run = run
