"""The attacks of an evaluation, in the order in which they run."""

import copy
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Literal

import torch
from torch import Tensor

from timm_freq.adversarial import FGSM, PGD, PixelModel, Threat, folded, search_dtype
from timm_freq.errors import InputError
from timm_freq.evaluation.early_exit import exit_early
from timm_freq.evaluation.stand_in import attack_stand_in

AttackName = Literal["fgsm", "pgd", "screen", "apgd", "autoattack"]

PGD_STEPS = 20
_SCREEN_TARGETS = 3  # Few images fall only to a less likely class; docs/performance.md has the check.
SUITES = {
    "fgsm": ["fgsm"],
    "pgd": [f"pgd-{PGD_STEPS}"],
    "screen": ["screen-ce", "screen-t"],
    "apgd": ["apgd-ce", "apgd-t"],
    "autoattack": ["apgd-ce", "apgd-t", "fab-t", "square"],
}


@dataclass(frozen=True)
class Stage:
    """One attack. All but FGSM and PGD are AutoAttack's reference implementation, at its standard budget.

    A `screen` stage is the APGD of the same ending with fewer targets. It searches a folded copy, in bf16 where that
    is fast, and checks its hits on the model itself.
    """

    name: str
    threat: Threat
    num_classes: int

    @property
    def targets(self) -> int:
        return min(_SCREEN_TARGETS if self.name.startswith("screen") else 9, self.num_classes - 1)

    @property
    def cost(self) -> int:
        """Forward-and-backward passes spent on an image that survives. A forward pass alone counts as half."""
        costs = {"apgd-ce": 102, "apgd-t": 102 * self.targets, "fab-t": 152 * self.targets, "square": 2500}
        return costs.get(self.name.replace("screen", "apgd"), 2 if self.name == "fgsm" else PGD_STEPS + 1)

    def run(self, model: PixelModel, images: Tensor, labels: Tensor, seed: int) -> tuple[Tensor, list[str]]:
        """Return the candidate adversarial images, and the attack's own warnings."""
        torch.manual_seed(seed)
        if self.name == "fgsm":
            return FGSM(threat=self.threat)(model, images, labels), []
        if self.name.startswith("pgd"):
            return PGD(threat=self.threat, steps=PGD_STEPS).until_fooled(model, images, labels), []
        with _contained_autoattack() as warnings:
            if not self.name.startswith("screen"):
                return attack_stand_in(partial(self._reference, seed=seed), model, images, labels), warnings
            searched = copy.deepcopy(model)
            searched.amp_dtype = search_dtype(images.device, self.threat, images[0].numel())
            with folded(searched, images):
                return self._reference(model, images, labels, seed=seed, searched=searched), warnings

    def _reference(
        self, model: PixelModel, images: Tensor, labels: Tensor, *, seed: int, searched: PixelModel | None = None
    ) -> Tensor:
        from pyautoattack import AutoAttack  # noqa: PLC0415  # Keeps `import timm_freq` light.

        # version="custom" would change the budgets, so narrow the standard suite instead.
        norm = self.threat.norm.capitalize()
        suite = AutoAttack(model, eps=self.threat.eps, norm=norm, seed=seed, version="standard", device=images.device)
        suite.attacks_to_run = [self.name.replace("screen", "apgd")]
        suite.apgd_targeted.n_target_classes = suite.fab.n_target_classes = self.targets
        for apgd in (suite.apgd, suite.apgd_targeted):
            exit_early(apgd, searched)
        adversarial: Tensor = suite.run_standard_evaluation(images.contiguous(), labels, batch_size=len(images))[0]
        return adversarial


def plan(attack: str, num_classes: int, restarts: int) -> tuple[list[str], list[str]]:
    """The names of the stages of the suite called `attack`, and a warning for any that cannot run."""
    if attack not in SUITES:
        raise InputError(f"attack must be one of {', '.join(SUITES)}; got {attack!r}")
    if num_classes < 2:
        raise InputError(f"a classifier needs at least 2 outputs; this model has {num_classes}")
    if restarts < 1 or (restarts > 1 and attack != "pgd"):
        raise InputError(f"restarts must be at least 1, and more only for pgd; got {restarts} for {attack}")
    names, warnings = [*SUITES[attack], *(f"pgd-{PGD_STEPS}-start-{k}" for k in range(2, restarts + 1))], []
    for name in {"apgd-t", "screen-t"} & set(names) if num_classes < 4 else ():
        names.remove(name)
        warnings.append(f"{name} was left out: it needs 4 classes, and this model has {num_classes}")
    return names, warnings


def suite_title(attacks: list[str]) -> str:
    """Only the complete standard suite is called AutoAttack."""
    if len(attacks) > 1 and attacks[:1] == SUITES["pgd"]:
        return f"PGD-{PGD_STEPS}, {len(attacks)} starts"
    if attacks[0] == "screen-ce":
        return "Screening"
    return "AutoAttack" if attacks == SUITES["autoattack"] else " + ".join(attacks).upper()


@contextmanager
def _contained_autoattack() -> Iterator[list[str]]:
    """Collect AutoAttack's warnings, and put back the trace function that it clears (debuggers, coverage)."""
    warnings: list[str] = []

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return False

    logger, trace = logging.getLogger("auto-attack"), sys.gettrace()
    level = logger.level
    logger.setLevel(logging.WARNING)
    logger.addFilter(collect)
    try:
        yield warnings
    finally:
        logger.removeFilter(collect)
        logger.setLevel(level)
        sys.settrace(trace)
