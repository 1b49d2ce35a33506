"""Other libraries, set up as their own docs do. They run in an environment of their own."""

# ruff: noqa: PLC0415  # Each process loads one peer.

from collections.abc import Callable
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.speed.common import ATTACKED, BATCH, EPS, SGD, STEP, Run, first_images, network, repeated


def _training(model: nn.Module, attack: Callable[[Tensor, Tensor], Tensor]) -> Run:
    (x, y), optimizer = first_images("train", BATCH), torch.optim.SGD(model.parameters(), **SGD)

    def work() -> None:
        model.eval()
        adversarial = attack(x, y)
        optimizer.zero_grad()
        F.cross_entropy(model.train()(adversarial), y).backward()
        optimizer.step()

    return repeated(1, work)


def torchattacks() -> Run:
    from torchattacks import PGD

    model = network()
    return _training(model, PGD(model, eps=EPS, alpha=STEP, steps=10))


def foolbox() -> Run:
    from foolbox import PyTorchModel
    from foolbox.attacks import LinfPGD

    model = network().eval()
    target, attack = PyTorchModel(model, bounds=(0, 1), device="cpu"), LinfPGD(abs_stepsize=STEP, steps=10)
    return _training(model, partial(attack.run, target, epsilon=EPS))


def art() -> Run:
    from art.defences.trainer import AdversarialTrainerMadryPGD
    from art.estimators.classification import PyTorchClassifier

    model, (x, y) = network(), first_images("train", BATCH)
    optimizer = torch.optim.SGD(model.parameters(), **SGD)
    target = PyTorchClassifier(
        model, nn.CrossEntropyLoss(), x.shape[1:], 10, optimizer, clip_values=(0, 1), device_type="cpu"
    )
    trainer = AdversarialTrainerMadryPGD(target, nb_epochs=1, batch_size=BATCH, eps=EPS, eps_step=STEP, max_iter=10)
    return repeated(1, lambda: trainer.fit(x.numpy(), F.one_hot(y, 10).numpy()))


def _autoattack(attacks: list[str]) -> Run:
    from pyautoattack import AutoAttack

    model, (x, y) = network().eval(), first_images("test", ATTACKED)

    def run(seed: int) -> int:
        suite = AutoAttack(model, eps=EPS, norm="Linf", seed=seed, version="standard", device="cpu")
        suite.attacks_to_run = attacks
        return int((suite.run_standard_evaluation(x, y)[1] == y).sum())

    return run


apgd = partial(_autoattack, ["apgd-ce", "apgd-t"])
autoattack = partial(_autoattack, ["apgd-ce", "apgd-t", "fab-t", "square"])
