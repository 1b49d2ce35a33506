"""`timm_freq.evaluate` beside the libraries that others use, on the first CIFAR-10 test images."""

import argparse

import foolbox
import torch
from pyautoattack import AutoAttack
from torch import Tensor

from timm_freq import PixelModel, evaluate
from timm_freq.adversarial import parse_budget
from timm_freq.data import open_collection
from timm_freq.models import open_model
from timm_freq.runtime import keep_freed_memory


def foolbox_survivors(model: PixelModel, images: Tensor, labels: Tensor, eps: float, seed: int) -> int:
    torch.manual_seed(seed)
    attack = foolbox.attacks.LinfPGD(steps=20, rel_stepsize=0.25)
    _, _, fooled = attack(foolbox.PyTorchModel(model, (0, 1), "cpu"), images, labels, epsilons=eps)
    return int((~fooled & (model(images).argmax(1) == labels)).sum())


def autoattack_survivors(model: PixelModel, images: Tensor, labels: Tensor, eps: float, seed: int) -> int:
    _, answers = AutoAttack(model, eps=eps, seed=seed, version="standard").run_standard_evaluation(images, labels)
    return int((answers == labels).sum())


def main() -> None:
    peers = {"pgd": foolbox_survivors, "autoattack": autoattack_survivors}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir")
    parser.add_argument("--attack", choices=list(peers), required=True)
    parser.add_argument("--num-samples", type=int, default=128)
    parser.add_argument("--eps", type=parse_budget, default=8 / 255)
    parser.add_argument("--seeds", type=int, default=1)
    args = parser.parse_args()
    keep_freed_memory()
    model = PixelModel(open_model("fpcm_resnet18").eval().requires_grad_(False))
    images, labels = next(iter(open_collection("torch/cifar10", args.data_dir).load("test").batches(args.num_samples)))
    for seed in range(args.seeds):
        record = evaluate(model, [(images, labels)], eps=args.eps, attack=args.attack, seed=seed)
        ours = round(record.robust_accuracy * len(labels) / 100)
        print(f"Seed {seed}: {record.clean_accuracy:.1f}% clean; {ours} of {len(labels)} survive here", flush=True)
        print(f"Seed {seed}: {peers[args.attack](model, images, labels, args.eps, seed)} survive the peer", flush=True)


if __name__ == "__main__":
    main()
