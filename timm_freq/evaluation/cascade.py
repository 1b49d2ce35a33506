"""Score a classifier: each attack runs on the images that survived the ones before it."""

import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from itertools import chain
from operator import length_hint
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

from timm_freq.adversarial import PGD, Norm, PixelModel, Threat, search_dtype
from timm_freq.errors import InputError
from timm_freq.evaluation import masking
from timm_freq.evaluation.journal import BatchResult, Journal
from timm_freq.evaluation.record import ResultRecord, weights_sha256
from timm_freq.evaluation.scoring import Loader, checked_batches, finite_logits, is_correct, scoring
from timm_freq.evaluation.stages import AttackName, Stage, plan
from timm_freq.runtime import describe_hardware
from timm_freq.seeding import derive_seed
from timm_freq.version import __version__

logger = logging.getLogger(__name__)


def evaluate(
    model: nn.Module,
    loader: Loader,
    *,
    eps: float | None = None,
    norm: Norm = "linf",
    attack: AttackName = "apgd",
    restarts: int = 1,
    seed: int = 0,
    checks: bool = True,
    progress_file: str | Path | None = None,
) -> ResultRecord:
    """Measure clean and robust accuracy in fp32, on a frozen copy of `model` in eval mode.

    Args:
        model: A timm classifier, or a `PixelModel` around any other.
        loader: Batches of pixels (B, C, H, W) in [0, 1], and labels (B,) that index the model's outputs.
        eps: The budget in pixel units. It defaults to 8/255 for Linf.
        norm: "linf" or "l2".
        attack: "fgsm", "pgd" (20 steps), "apgd" (APGD-CE, then targeted APGD), "screen" (the same two, with three
            targets and a search in bf16) or "autoattack" (the standard suite).
        restarts: PGD's random starts. An image must survive them all.
        seed: Seeds the attacks. The caller's random state is kept.
        checks: Look for masked gradients on a few images, and put the findings in `warnings`.
        progress_file: Keeps the results so far. The same call then resumes, and gives the same figures.
    """
    if isinstance(eps, Sequence):
        raise InputError(f"eps is one number, such as 8 / 255; got {eps!r}. evaluate_curve takes several")
    (record,) = evaluate_curve(
        model,
        loader,
        eps=[Threat.of(norm, eps).eps],
        norm=norm,
        attack=attack,
        restarts=restarts,
        seed=seed,
        checks=checks,
        progress_file=progress_file,
    )
    return record


def evaluate_curve(
    model: nn.Module,
    loader: Loader,
    *,
    eps: Sequence[float],
    norm: Norm = "linf",
    attack: AttackName = "apgd",
    restarts: int = 1,
    seed: int = 0,
    checks: bool = True,
    progress_file: str | Path | None = None,
) -> list[ResultRecord]:
    """`evaluate` at several budgets, from the smallest up. An image that falls at one has fallen at all above it."""
    threats = [Threat(norm=norm, eps=budget) for budget in sorted(set(map(float, eps)))]
    if not threats:
        raise InputError("eps holds no budget")
    if seed < 0:
        raise InputError(f"seed must be at least 0; got {seed}")
    with scoring(model) as scored:
        torch.manual_seed(derive_seed(seed))
        batches = checked_batches(loader, scored.mean.device)
        first = next(batches)
        names, warnings = plan(attack, num_classes := finite_logits(scored, first[0]).shape[1], restarts)
        is_correct(scored, *first)  # Refuses bad labels.
        if checks:
            warnings += masking.check_model(scored, *first)
        stages = [Stage(name, threat, num_classes) for threat in threats for name in names]
        digest, budgets = weights_sha256(scored), [threat.eps for threat in threats]
        settings = {"weights": digest, "norm": norm, "eps": budgets, "attacks": names, "seed": seed}
        journal = Journal(Path(progress_file) if progress_file else None, settings)
        if batch_count := length_hint(loader):
            _announce(scored, first[0], stages, batch_count, journal)

        # What stands before any attack, and after each budget's last.
        standing = [_Standing() for _ in range(len(threats) + 1)]
        totals: Counter[int] = Counter()
        with tqdm(desc="Attacking", total=batch_count * len(stages) or None, leave=False, disable=None) as bar:
            for index, (images, labels) in enumerate(chain([first], batches)):
                result = journal.batch(index, images, labels)
                if not result.standing:
                    result.standing.append(is_correct(scored, images, labels).nonzero()[:, 0].tolist())
                for position, stage in enumerate(stages, 1):
                    if position == len(result.standing):
                        bar.set_postfix_str(f"{stage.name}, {stage.threat}")
                        _attack_survivors(stage, scored, images, labels, result, derive_seed(seed, index, position))
                        journal.save()
                    bar.update()
                totals.update(labels.tolist())
                for tally, kept in zip(standing, result.standing[:: len(names)], strict=True):
                    tally.add(images[kept], labels[kept])
        journal.check_length(index + 1)
        warnings += [warning for result in journal.batches for warning in result.warnings]

        if checks and threats[-1].eps > 0:
            warnings += masking.check_huge_budget(scored, threats[-1], standing[0].sample)
            for threat, tally in zip(threats, standing[1:], strict=True):
                if threat.eps > 0 and attack != "fgsm":  # Nobody expects one step to be the last word.
                    torch.manual_seed(derive_seed(seed))
                    warnings += masking.check_survivors(scored, threat, tally.sample)

    count = totals.total()
    left = [100 * sum(len(result.standing[k]) for result in journal.batches) / count for k in range(len(stages) + 1)]
    records = []
    for number, (threat, tally) in enumerate(zip(threats, standing[1:], strict=True)):
        own = slice(number * len(names), (number + 1) * len(names))
        after = dict(zip(names, left[1:][own], strict=True))
        # AutoAttack's own check of this needs all four attacks in one call.
        beaten = [masking.BLACK_BOX] if "square" in after and after["fab-t"] - after["square"] > 0.2 else []
        in_bfloat16 = attack == "screen" and search_dtype(scored.mean.device, threat, first[0][0].numel())
        record = ResultRecord(
            model=getattr(scored.model, "pretrained_cfg", {}).get("architecture", type(scored.model).__name__),
            weights_sha256=digest,
            clean_accuracy=left[0],
            robust_accuracy=after[names[-1]],
            num_samples=count,
            norm=norm,
            eps=threat.eps,
            attacks=names,
            accuracy_after=after,
            class_counts={str(k): [totals[k], standing[0].counts[k], tally.counts[k]] for k in sorted(totals)},
            seed=seed,
            batch_size=len(first[1]),
            resolution=list(first[0].shape[2:]),
            precision="float32, searched in bfloat16" if in_bfloat16 else "float32",
            warnings=list(dict.fromkeys(warnings + beaten)),
            hardware=describe_hardware(scored.mean.device),
            seconds=round(sum(sum(result.seconds[own]) for result in journal.batches), 1),
            versions={"timm_freq": __version__} | {name: version(name) for name in ("timm", "torch", "pyautoattack")},
        )
        records.append(record)
    return records


@dataclass
class _Standing:
    """The images left at some point of the cascade: how many of each class, and the first few."""

    counts: Counter[int] = field(default_factory=Counter)
    sample: masking.Sample = field(default_factory=masking.Sample)

    def add(self, images: Tensor, labels: Tensor) -> None:
        self.counts.update(labels.tolist())
        self.sample.offer(images, labels)


def _attack_survivors(
    stage: Stage, model: PixelModel, images: Tensor, labels: Tensor, result: BatchResult, seed: int
) -> None:
    started = time.monotonic()
    survivors = result.standing[-1]
    if survivors and stage.threat.eps > 0:
        images, labels = images[survivors], labels[survivors]
        adversarial, warnings = stage.run(model, images, labels, seed)
        # An example counts only if it is allowed and the model really gets it wrong.
        allowed = stage.threat.allows(adversarial, images)
        if not allowed.all():
            warnings.append(f"{stage.name} returned images outside the threat model, which were not counted")
        held = is_correct(model, torch.where(allowed[:, None, None, None], adversarial, images), labels)
        survivors = [index for index, stands in zip(survivors, held.tolist(), strict=True) if stands]
        result.warnings += warnings
    result.standing.append(survivors)
    result.seconds.append(time.monotonic() - started)


def _announce(model: PixelModel, images: Tensor, stages: list[Stage], batch_count: int, journal: Journal) -> None:
    """Time one gradient on a batch, and log an upper estimate for the work that is left."""
    for _ in range(2):  # The first pass also builds the kernels.
        started = time.monotonic()
        PGD(steps=1)(model, images, images.new_zeros(len(images), dtype=torch.int64)).cpu()
    done = sum(stage.cost for result in journal.batches for stage in stages[: len(result.standing) - 1])
    seconds = (time.monotonic() - started) * (batch_count * sum(stage.cost for stage in stages) - done)
    logger.info(
        "%s: about %s if every image survives, and less for each that falls",
        *("Resuming" if done else "Estimate", tqdm.format_interval(max(seconds, 0))),
    )
