"""The methods as one would write them from their papers, in plain PyTorch and with its default settings."""

import copy
from collections.abc import Callable
from functools import partial

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from benchmarks.speed.common import BATCH, EPS, MAPS, SGD, STEP, Run, first_images, network, repeated, through_maps
from timm_freq.adversarial.precision import has_native_bfloat16


def _fft_fpcm(gate: nn.Module, x: Tensor) -> Tensor:
    frequency = torch.fft.fftfreq(x.shape[2]) * 4  # k / (2 beta N), at beta = 1/8
    low = torch.fft.ifft2(torch.fft.fft2(x) * torch.exp(-(frequency[:, None] ** 2) - frequency**2)).real
    alpha = 0.5 + 0.5 * gate(x.mean((2, 3), keepdim=True)).sigmoid()
    output: Tensor = alpha * low + (1 - alpha) * (x - low)
    return output


def fpcm_layers() -> Run:
    layers = [partial(_fft_fpcm, nn.Conv2d(channels, channels, 1, groups=channels)) for channels, _ in MAPS]
    return through_maps(list(layers), dtype=torch.float32)


def _ascend(
    x: Tensor,
    start: Tensor,
    loss: Callable[[Tensor], Tensor],
    steps: int,
    step: Callable[[int], Tensor | float],
    eps: Tensor | float = EPS,
) -> Tensor:
    adversarial = start.clamp(0, 1)
    for count in range(steps):
        (grad,) = torch.autograd.grad(loss(adversarial.requires_grad_()), adversarial)
        adversarial = (x + (adversarial.detach() + step(count) * grad.sign() - x).clamp(-eps, eps)).clamp(0, 1)  # type: ignore[arg-type]
    return adversarial


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def pgd() -> Run:
    """In channels_last and, where it is native, bfloat16. Emulating that would be no contest."""
    model, (x, y) = network().to(memory_format=torch.channels_last), first_images("train", BATCH)
    x, optimizer = x.to(memory_format=torch.channels_last), torch.optim.SGD(model.parameters(), **SGD)

    def loss(images: Tensor) -> Tensor:
        with torch.autocast("cpu", torch.bfloat16, enabled=has_native_bfloat16(x.device)):
            return F.cross_entropy(model(images), y)

    def work() -> None:
        model.eval()
        adversarial = _ascend(x, x + torch.empty_like(x).uniform_(-EPS, EPS), loss, 10, lambda _: STEP)
        model.train()
        _descend(optimizer, loss(adversarial))

    return repeated(1, work)


def trades_awp() -> Run:
    model, (x, y) = network(), first_images("train", BATCH)
    proxy, optimizer = copy.deepcopy(model).train(), torch.optim.SGD(model.parameters(), **SGD)

    def divergence(clean: Tensor, attacked: Tensor) -> Tensor:
        return F.kl_div(attacked.log_softmax(1), clean.log_softmax(1), reduction="batchmean", log_target=True)

    def trades(net: nn.Module, adversarial: Tensor) -> Tensor:
        clean = net(x)
        return F.cross_entropy(clean, y) + 6 * divergence(clean, net(adversarial))

    def work() -> None:
        with torch.no_grad():
            clean = model.eval()(x)
        start = x + 0.001 * torch.randn_like(x)
        adversarial = _ascend(x, start, lambda images: divergence(clean, model(images)), 10, lambda _: STEP)
        proxy.load_state_dict(model.train().state_dict())
        gradients = torch.autograd.grad(trades(proxy, adversarial), list(proxy.parameters()))
        pairs = zip(model.parameters(), gradients, strict=True)
        moves = [(w.data, 0.005 * w.data.norm() * g / (g.norm() + 1e-20)) for w, g in pairs if w.ndim > 1]
        for weight, move in moves:
            weight.add_(move)
        _descend(optimizer, trades(model, adversarial))
        for weight, move in moves:
            weight.sub_(move)

    return repeated(1, work)


def las() -> Run:
    """A step of LAS-PGD-AT between two updates of its policy."""
    model, (x, y) = network(), first_images("train", BATCH)
    policy = timm.create_model("fpcm_resnet18", fpcm=False, num_classes=30).eval()
    optimizer = torch.optim.SGD(model.parameters(), **SGD)

    def loss(images: Tensor) -> Tensor:
        return F.cross_entropy(model(images), y)

    def work() -> None:
        with torch.no_grad():
            draws = [head.softmax(1).multinomial(1).view(-1, 1, 1, 1) for head in policy(x).split([13, 5, 12], 1)]
        eps, size, steps = (draws[0] + 3) / 255, (draws[1] + 1) / 255, draws[2] + 3
        model.eval()
        start = x + torch.empty_like(x).uniform_(-EPS, EPS)
        adversarial = _ascend(x, start, loss, int(steps.max()), lambda count: size * (steps > count), eps)
        model.train()
        _descend(optimizer, loss(adversarial))

    return repeated(1, work)
