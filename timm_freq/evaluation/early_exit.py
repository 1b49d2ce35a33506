"""Let the reference APGD stop working on an image once that image has fallen.

APGD treats the images of a batch independently, so the survivors meet the very same iterates.
"""

from typing import Any

import torch
from torch import Tensor, nn

_MARGIN = 1e-3  # Far above fp32 rounding, so an example stays one in any other batch.


class _AllFallen(Exception):
    pass


class _Search:
    """Stands in for the model in one run of APGD. `searched` gives the gradients, and `judge` the verdicts."""

    def __init__(self, searched: nn.Module, judge: nn.Module, images: Tensor, labels: Tensor) -> None:
        self.searched, self.judge, self.labels = searched, judge, labels
        self.examples, self.standing = images.clone(), torch.ones_like(labels, dtype=torch.bool)

    def __call__(self, images: Tensor) -> Tensor:
        (rows,) = self.standing.nonzero(as_tuple=True)
        logits: Tensor = self.searched(images[rows])
        with torch.no_grad():
            fallen = rows[self._is_wrong(logits, rows)]
            if len(fallen) and self.judge is not self.searched:
                fallen = fallen[self._is_wrong(self.judge(images[fallen]), fallen)]
            self.examples[fallen], self.standing[fallen] = images[fallen], False
        if not self.standing.any():
            raise _AllFallen
        return logits.new_zeros(len(images), logits.shape[1]).index_put((rows,), logits)

    def _is_wrong(self, logits: Tensor, rows: Tensor) -> Tensor:
        return logits.amax(1) - logits.gather(1, self.labels[rows, None])[:, 0] > _MARGIN


def exit_early(apgd: Any, searched: nn.Module | None = None) -> None:
    """Change one of pyautoattack's APGD objects. With `searched`, a cheaper copy, its own model only checks hits."""
    judge, whole_run = apgd.model, apgd.attack_single_run

    def run(images: Tensor, labels: Tensor) -> tuple[None, Tensor, None, Tensor]:
        apgd.model = search = _Search(searched or judge, judge, images, labels)
        try:
            _, correct, _, examples = whole_run(images, labels)
        except _AllFallen:
            return None, search.standing, None, search.examples
        finally:
            apgd.model = judge
        if searched is not None:
            return None, search.standing, None, search.examples
        # A hit inside the margin counts as it does in the reference.
        examples = torch.where(search.standing.view(-1, 1, 1, 1), examples, search.examples)
        return None, correct & search.standing, None, examples

    apgd.attack_single_run = run
