"""Build the task that a run's settings describe."""

from collections.abc import Callable

import torch
from torch import nn

from timm_freq.adversarial import PixelModel, StrategyPolicy, StrategySpace
from timm_freq.models import FPCMResNet
from timm_freq.training.config import TrainConfig
from timm_freq.training.las import LAS
from timm_freq.training.task import AdversarialTask

OptimizerFactory = Callable[[nn.Module], torch.optim.Optimizer]


def create_task(
    config: TrainConfig, model: PixelModel, steps_per_epoch: int, make_optimizer: OptimizerFactory
) -> AdversarialTask:
    return AdversarialTask(
        model,
        _create_las(config, model, make_optimizer) if config.attack == "las" else config.make_attack(),
        config.make_objective(),
        awp_gamma=config.awp_gamma if config.awp else 0.0,
        awp_warmup_steps=round(config.awp_warmup_epochs * steps_per_epoch),
    )


def _create_las(config: TrainConfig, model: PixelModel, make_optimizer: OptimizerFactory) -> LAS:
    unit = config.threat.eps / 8  # The authors' ranges are in 255ths, around a budget of 8.
    space = StrategySpace(
        eps=config.las_eps or [level * unit for level in range(3, 16)],
        step_size=config.las_step_sizes or [level * unit for level in range(1, 6)],
        steps=config.las_steps or range(3, 15),
    )
    network = None
    if config.las_policy == "learned":
        channels = tuple(config.las_width * factor for factor in (1, 2, 4, 8))
        resnet = FPCMResNet(channels=channels, fpcm=False, num_classes=sum(space.sizes), device=model.mean.device)
        network = model.around(resnet)
    return LAS(
        policy=StrategyPolicy(space, network, config.las_lr),
        threat=config.threat,
        objective=config.make_objective(),
        make_optimizer=make_optimizer,
        interval=config.las_interval,
        loss_cap=config.las_loss_cap,
        robust_weight=config.las_robust_weight,
        clean_weight=config.las_clean_weight,
    )
