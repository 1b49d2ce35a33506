"""Score a classifier: each attack runs on the images that survived the ones before it."""

import copy
import logging
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from itertools import chain
from operator import length_hint
from pathlib import Path

import torch
from torch import Tensor, nn
from tqdm import tqdm

from timm_freq.adversarial import PGD, Norm, PixelModel, Threat, check_pixels
from timm_freq.errors import InputError
from timm_freq.evaluation.journal import BatchResult, Journal
from timm_freq.evaluation.record import ResultRecord, weights_sha256
from timm_freq.evaluation.stages import AttackName, Stage, plan
from timm_freq.layers import set_cutoff
from timm_freq.runtime import describe_hardware
from timm_freq.seeding import derive_seed
from timm_freq.version import __version__

logger = logging.getLogger(__name__)

Loader = Iterable[Sequence[Tensor]]


def evaluate(
    model: nn.Module,
    loader: Loader,
    *,
    eps: float | None = None,
    norm: Norm = "linf",
    attack: AttackName = "apgd",
    seed: int = 0,
    progress_file: str | Path | None = None,
) -> ResultRecord:
    """Measure clean and robust accuracy in fp32, on a frozen copy of `model` in eval mode.

    Args:
        model: A timm classifier, or a `PixelModel` around any other.
        loader: Batches of pixels (B, C, H, W) in [0, 1], and labels (B,) that index the model's outputs.
        eps: The budget in pixel units. It defaults to 8/255 for Linf.
        norm: "linf" or "l2".
        attack: "pgd" (20 steps), "apgd" (APGD-CE, then targeted APGD) or "autoattack" (the standard suite).
        seed: Seeds the attacks. The caller's random state is kept.
        progress_file: Keeps the results so far. The same call then resumes, and gives the same figures.
    """
    threat = Threat.of(norm, eps)
    if seed < 0:
        raise InputError(f"seed must be at least 0; got {seed}")
    with _scoring(model) as scored:
        batches = _checked_batches(loader, scored.mean.device)
        first_images, first_labels = next(batches)
        stages, warnings = plan(attack, threat, _logits(scored, first_images).shape[1])
        names, digest = [stage.name for stage in stages], weights_sha256(scored)
        settings = {"weights": digest, "norm": norm, "eps": threat.eps, "attacks": names, "seed": seed}
        journal = Journal(Path(progress_file) if progress_file else None, settings)
        batch_count = length_hint(loader) or None
        if batch_count:
            _announce(scored, first_images, stages, batch_count, journal)
        with tqdm(desc="Attacking", total=batch_count and batch_count * len(stages), leave=False, disable=None) as bar:
            for index, (images, labels) in enumerate(chain([(first_images, first_labels)], batches)):
                result = journal.batch(index, images, labels)
                if not result.standing:
                    result.standing.append(_is_correct(scored, images, labels).nonzero()[:, 0].tolist())
                for position, stage in enumerate(stages, 1):
                    if position == len(result.standing):
                        bar.set_postfix_str(stage.name)
                        _attack_survivors(stage, scored, images, labels, result, derive_seed(seed, index, position))
                        journal.save()
                    bar.update()
        journal.check_length(index + 1)

    results = journal.batches
    count = sum(result.size for result in results)
    accuracies = [100 * sum(len(result.standing[k]) for result in results) / count for k in range(len(stages) + 1)]
    after = dict(zip(names, accuracies[1:], strict=True))
    # AutoAttack's own check of this needs all four attacks in one call.
    if "square" in after and after["fab-t"] - after["square"] > 0.2:
        warnings.append("the black-box attack broke images that gradient attacks did not: gradients may be masked")
    return ResultRecord(
        model=getattr(scored.model, "pretrained_cfg", {}).get("architecture", type(scored.model).__name__),
        weights_sha256=digest,
        clean_accuracy=accuracies[0],
        robust_accuracy=accuracies[-1],
        num_samples=count,
        norm=norm,
        eps=threat.eps,
        attacks=names,
        accuracy_after=after,
        seed=seed,
        batch_size=len(first_labels),
        resolution=list(first_images.shape[2:]),
        precision="float32",
        warnings=list(dict.fromkeys(chain(warnings, *(result.warnings for result in results)))),
        hardware=describe_hardware(scored.mean.device),
        seconds=round(sum(result.seconds for result in results), 1),
        versions={"timm_freq": __version__} | {name: version(name) for name in ("timm", "torch", "pyautoattack")},
    )


def clean_accuracy(model: nn.Module, loader: Loader) -> float:
    """The per cent of images classified correctly, under the same conditions as `evaluate`."""
    with _scoring(model) as scored:
        batches = tqdm(_checked_batches(loader, scored.mean.device), "Clean images", leave=False, disable=None)
        correct = torch.cat([_is_correct(scored, images, labels) for images, labels in batches])
    return 100 * int(correct.sum()) / len(correct)


@contextmanager
def _scoring(model: nn.Module) -> Iterator[PixelModel]:
    """A frozen fp32 copy in eval mode, outside the caller's autocast, inference mode and random state."""
    pixel_model = model if isinstance(model, PixelModel) else PixelModel(model)
    device = pixel_model.mean.device
    with (
        torch.inference_mode(False),
        torch.no_grad(),
        torch.autocast(device.type, enabled=False),
        torch.backends.cudnn.flags(enabled=True, deterministic=True, allow_tf32=False),
        torch.random.fork_rng(range(torch.cuda.device_count()) if device.type == "cuda" else []),
    ):
        scored = copy.deepcopy(pixel_model).float().eval().requires_grad_(False)
        scored.amp_dtype = None
        set_cutoff(scored, 1.0)  # The model at rest is the one that the hash names.
        if hasattr(scored.model, "pretrained_cfg"):  # Other networks may flatten their maps with `view`.
            scored.to(memory_format=torch.channels_last)
        yield scored


def _checked_batches(loader: Loader, device: torch.device) -> Iterator[tuple[Tensor, Tensor]]:
    empty = True
    for images, labels in loader:
        check_pixels(images)
        if labels.shape != images.shape[:1] or labels.is_floating_point():
            raise InputError(f"labels must be one integer an image; got {labels.dtype} of shape {tuple(labels.shape)}")
        empty = False
        yield images.detach().to(device, torch.float32), labels.to(device, torch.int64)
    if empty:
        raise InputError("the loader yields no images")


def _logits(model: PixelModel, images: Tensor) -> Tensor:
    logits: Tensor = model(images)
    if not logits.isfinite().all():
        raise InputError("the model's outputs are not finite, so it cannot be scored")
    return logits


def _is_correct(model: PixelModel, images: Tensor, labels: Tensor) -> Tensor:
    logits = _logits(model, images)
    low, high = (int(value) for value in labels.aminmax())
    if low < 0 or high >= logits.shape[1]:
        raise InputError(f"labels run from {low} to {high}, but the model's classes are 0 to {logits.shape[1] - 1}")
    return logits.argmax(1) == labels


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
        held = _is_correct(model, torch.where(allowed[:, None, None, None], adversarial, images), labels)
        survivors = [index for index, stands in zip(survivors, held.tolist(), strict=True) if stands]
        result.warnings += warnings
    result.standing.append(survivors)
    result.seconds += time.monotonic() - started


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
