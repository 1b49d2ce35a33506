"""Is GLP more accurate than its backbone, or harder to attack? Scores one model on the test/ of a split folder.

Each score is a string with a 1 for every image that is still classified correctly, so that two models can be compared
image by image. The results file grows as the work goes on, and the same command resumes it.
"""

import argparse
import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from pyautoattack.square import SquareAttack
from timm.data import resolve_input_data_config
from torch import Tensor

from timm_freq import PGD, InputError, PixelModel, Threat
from timm_freq.adversarial import folded
from timm_freq.data import ImageSet, open_collection, pixel_transform, stratified_order
from timm_freq.evaluation import weights_sha256
from timm_freq.evaluation.scoring import is_correct, scoring
from timm_freq.evaluation.stages import Stage
from timm_freq.files import write_text
from timm_freq.models import label_names, open_model
from timm_freq.runtime import describe_hardware, keep_freed_memory

BUDGETS = (0.001, 0.005, 0.01, 0.05, 0.1, 0.15, 0.5)  # With 0, the paper's eight.
SMALL, LARGE = 0.005, 0.05
SEEDS, FEW, QUERIES, BATCH = 5, 32, 1000, 8

Attack = Callable[[Tensor, Tensor], Tensor]


def paper_pgd(eps: float) -> PGD:
    return PGD(threat=Threat(eps=eps), steps=5, step_size=eps / 3)


def pinned_pgd(model: PixelModel, eps: float, images: Tensor, labels: Tensor) -> Tensor:
    """PGD on the smooth function that the model is while each image keeps its clean radius."""
    stream: Any = model.model.gas
    radius = stream.radius((images - model.mean) / model.std)
    with stream.filter.search.register_forward_hook(lambda *_: radius):
        return paper_pgd(eps)(model, images, labels)


def apgd_ce(model: PixelModel, eps: float, images: Tensor, labels: Tensor) -> Tensor:
    return Stage("apgd-ce", Threat(eps=eps), model.model.num_classes).run(model, images, labels, 0)[0]  # type: ignore[arg-type]


def square(model: PixelModel, eps: float, images: Tensor, labels: Tensor) -> Tensor:
    attack = SquareAttack(model, n_queries=QUERIES, eps=eps, resc_schedule=True, seed=0, device=images.device)
    examples: Tensor = attack.perturb(images, labels)
    return examples


def two_of_each_class(images: ImageSet) -> Tensor:
    """Their positions: one image of every class in a seeded order, and then another."""
    order = stratified_order(images.labels, 0)
    classes = torch.randperm(len(images.label_names), generator=torch.Generator().manual_seed(0))
    return torch.stack([order[images.labels[order] == label][:2] for label in classes]).t().flatten()


class Scores:
    """The results so far, as masks over the images."""

    def __init__(self, path: Path, model: PixelModel, name: str) -> None:
        about = {
            "model": name,
            "weights_sha256": weights_sha256(model),
            "hardware": describe_hardware(model.mean.device),
        }
        self.path = path
        self.saved: dict[str, Any] = json.loads(path.read_bytes()) if path.exists() else about | {"correct": {}}
        if self.saved["weights_sha256"] != about["weights_sha256"]:
            raise InputError(f"{path} holds the results of other weights")

    def once(self, names: list[str], measure: Callable[[], Tensor]) -> Tensor:
        """The masks (names, images). `measure` gives them, unless they are saved."""
        known = self.saved["correct"]
        if names[0] not in known:
            for name, mask in zip(names, measure().view(len(names), -1).int().tolist(), strict=True):
                known[name] = "".join(map(str, mask))
                print(f"{name}: {sum(mask)} of {len(mask)}", flush=True)
            write_text(self.path, json.dumps(self.saved, indent=2) + "\n")
        return torch.tensor([[bit == "1" for bit in known[name]] for name in names])


def ranks(model: PixelModel, images: ImageSet) -> Tensor:
    """For each image, the number of classes that score above its own."""
    batches = ((model(pixels), labels) for pixels, labels in images.batches(BATCH))
    return torch.cat([(logits > logits.gather(1, labels[:, None])).sum(1) for logits, labels in batches])


def fgsm_curve(model: PixelModel, images: Tensor, labels: Tensor) -> Iterator[Tensor]:
    for pixels, targets in zip(images.split(BATCH), labels.split(BATCH), strict=True):
        with torch.enable_grad():
            loss = torch.nn.functional.cross_entropy(model(inputs := pixels.clone().requires_grad_()), targets)
            direction = torch.autograd.grad(loss, inputs)[0].sign()
        yield torch.stack([is_correct(model, (pixels + eps * direction).clamp(0, 1), targets) for eps in BUDGETS])


def run(model: PixelModel, test: ImageSet, scores: Scores, backbone: PixelModel | None, *, slow: bool = False) -> None:
    top = scores.once(["top-1", "top-5", "top-10"], lambda: ranks(model, test) < torch.tensor([[1], [5], [10]]))
    chosen = two_of_each_class(test)
    images, labels = next(iter(test.select(chosen).batches(len(chosen))))
    (clean,) = scores.once(["clean"], lambda: top[0, chosen])

    def survivors(name: str, eps: float, attack: Attack, standing: Tensor, seed: int = 0) -> Tensor:
        def measure() -> Tensor:
            torch.manual_seed(seed)
            left = standing.clone()
            for rows in standing.nonzero()[:, 0].split(BATCH) if standing.any() else ():
                examples = attack(images[rows], labels[rows])
                assert Threat(eps=eps).allows(examples, images[rows]).all()
                left[rows] = is_correct(model, examples, labels[rows])
            return left

        return scores.once([f"{name} {eps}"], measure)[0]

    scores.once([f"fgsm {eps}" for eps in BUDGETS], lambda: torch.cat([*fgsm_curve(model, images, labels)], 1) & clean)
    standing, left_by_pgd = clean, {}
    for eps in BUDGETS:  # An image that falls at one budget has fallen at all above it.
        attack = partial(paper_pgd(eps).until_fooled, model)
        for seed in range(1, SEEDS) if eps == SMALL else ():
            survivors(f"pgd seed {seed}", eps, attack, standing, seed)
        standing = left_by_pgd[eps] = survivors("pgd", eps, attack, standing)

    for eps in BUDGETS[:2]:  # Above these, PGD alone leaves next to nothing.
        attacks: dict[str, Attack] = {"apgd-ce": partial(apgd_ce, model, eps)}
        if backbone:
            attacks |= {"pinned": partial(pinned_pgd, model, eps), "transfer": partial(paper_pgd(eps), backbone)}
        left = torch.stack([survivors(name, eps, each, clean[:FEW]) for name, each in attacks.items()]).all(0)
        if slow and eps == BUDGETS[0]:
            survivors("square after gradients", eps, partial(square, model, eps), left & left_by_pgd[eps][:FEW])
    if backbone:
        survivors("square", LARGE, partial(square, model, LARGE), clean[:FEW])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model")
    parser.add_argument("--data-dir", required=True)
    parser.add_argument("--results-file", type=Path, required=True)
    parser.add_argument("--backbone", help="for a GLP model: its backbone, trained alike. Adds the adaptive attacks")
    parser.add_argument("--slow", action="store_true", help="also try Square on what gradients leave at 0.001")
    args = parser.parse_args()
    keep_freed_memory()
    try:
        network: Any = open_model(args.model)
        backbone = PixelModel(open_model(args.backbone)).eval().requires_grad_(False) if args.backbone else None
        test = open_collection("", args.data_dir).load("test").relabel(label_names(network) or ())
        test = replace(test, transform=pixel_transform(resolve_input_data_config(network)))
        with scoring(network) as model:
            scores = Scores(args.results_file, model, network.pretrained_cfg["architecture"])
            with folded(model, next(iter(test.batches(1)))[0]):
                run(model, test, scores, backbone, slow=args.slow)
    except (InputError, OSError) as error:
        parser.exit(2, f"error: {error}\n")


if __name__ == "__main__":
    main()
