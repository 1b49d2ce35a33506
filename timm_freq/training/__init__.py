"""Adversarial training: settings, the task, one loop and its checkpoints."""

from timm_freq.training.config import TrainConfig
from timm_freq.training.recipe import load_config
from timm_freq.training.run import train
from timm_freq.training.task import AdversarialTask

__all__ = ["AdversarialTask", "TrainConfig", "load_config", "train"]
