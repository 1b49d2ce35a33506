"""timm_freq's side, with the defaults of its commands, but without the masking probes, which the peer lacks."""

from functools import partial
from typing import Any

import timm
import torch
from timm.data import resolve_input_data_config

from benchmarks.speed.common import ATTACKED, BATCH, EPS, MAPS, SGD, Run, first_images, network, repeated, through_maps
from timm_freq import FPCM, PixelModel, Threat, evaluate
from timm_freq.adversarial import search_dtype
from timm_freq.runtime import keep_freed_memory
from timm_freq.training import TrainConfig
from timm_freq.training.updater import Updater
from timm_freq.training.world import World

keep_freed_memory()
CPU = torch.device("cpu")
DTYPE = search_dtype(CPU, Threat(eps=EPS), 3 * 32 * 32)


def fpcm_layers() -> Run:
    layers = [torch.autocast("cpu", enabled=DTYPE is not None)(FPCM(channels)) for channels, _ in MAPS]
    return through_maps(layers, dtype=DTYPE, memory_format=torch.channels_last)


def _training(times: int = 1, *, fpcm: bool = True, **settings: Any) -> Run:
    model = PixelModel(network(fpcm=fpcm).model.to(memory_format=torch.channels_last), amp_dtype=DTYPE)
    config = TrainConfig(batch_size=BATCH, eps=EPS, warmup_epochs=0, **SGD, **settings)
    updater, batch = Updater(config, model, 1000, World(CPU)), first_images("train", BATCH)
    return repeated(times, lambda: updater.update([batch], 1))


step = partial(_training, 6, attack="none")
twin_step = partial(step, fpcm=False)
pgd = partial(_training, attack="pgd")
twin_pgd = partial(pgd, fpcm=False)
trades_awp = partial(_training, objective="trades", awp=True, awp_gamma=0.005)
las = partial(_training, attack="las")


def _evaluation(attack: Any) -> Run:
    model, batch = network(), first_images("test", ATTACKED)

    def run(seed: int) -> int:
        record = evaluate(model, iter([batch]), eps=EPS, attack=attack, seed=seed, checks=False)
        return round(record.robust_accuracy * ATTACKED / 100)

    return run


screen, apgd, autoattack = (partial(_evaluation, attack) for attack in ("screen", "apgd", "autoattack"))


def _inference(name: str, times: int) -> Run:
    model = timm.create_model(name).eval()
    x = torch.rand(8, *resolve_input_data_config(model)["input_size"])
    return repeated(times, torch.inference_mode()(lambda: model(x)))


resnet18, glp_resnet18 = (partial(_inference, name, 10) for name in ("resnet18", "glp_resnet18"))
inception_v3, glp_inception_v3 = (partial(_inference, name, 4) for name in ("inception_v3", "glp_inception_v3"))


def matrix_product() -> Run:
    """Ten products of 4096 x 4096 matrices."""
    matrix = torch.randn(4096, 4096).to(DTYPE)
    return repeated(10, lambda: matrix @ matrix)
