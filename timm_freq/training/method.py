"""Build the task that a run's settings describe."""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from timm.models._input import get_model_input_config
from torch import Tensor, nn

from timm_freq.adversarial import PixelModel, StrategyPolicy, StrategySpace
from timm_freq.models import FPCMResNet
from timm_freq.training.config import TrainConfig
from timm_freq.training.frozen import classifier_of
from timm_freq.training.las import LAS
from timm_freq.training.task import AdversarialTask

OptimizerFactory = Callable[[nn.Module], torch.optim.Optimizer]


class _PolicyNetwork(FPCMResNet):
    """LAS's ResNet-18 is made for 32 px. At 224 it would cost far more than the classifier, so it sees a small copy."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(F.adaptive_avg_pool2d(x, 32) if min(x.shape[2:]) > 32 else x)


def create_task(
    config: TrainConfig, model: PixelModel, steps_per_epoch: int, make_optimizer: OptimizerFactory
) -> AdversarialTask:
    return AdversarialTask(
        model,
        _create_las(config, model, make_optimizer) if config.attack == "las" else config.make_attack(),
        config.make_objective(),
        eps_warmup_steps=round(config.eps_warmup_epochs * steps_per_epoch),
        awp_gamma=config.awp_gamma if config.awp else 0.0,
        awp_warmup_steps=round(config.awp_warmup_epochs * steps_per_epoch),
        head=classifier_of(model, config.drop) if config.head_only else None,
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
        in_chans = get_model_input_config(model.model)["input_size"][0]
        shape: dict[str, Any] = {"channels": channels, "in_chans": in_chans, "num_classes": sum(space.sizes)}
        network = model.around(_PolicyNetwork(**shape, fpcm=False, device=model.mean.device))
        if network.amp_dtype == torch.float16:  # Its few updates are not worth a loss scaler.
            network.amp_dtype = None
    return LAS(
        policy=StrategyPolicy(space, network, config.las_lr).to(model.mean.device),
        threat=config.threat,
        objective=config.make_objective(),
        make_optimizer=make_optimizer,
        interval=config.las_interval,
        loss_cap=config.las_loss_cap,
        robust_weight=config.las_robust_weight,
        clean_weight=config.las_clean_weight,
    )
