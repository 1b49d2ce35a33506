"""A whole run: from settings to a model folder."""

import logging
import shlex
from pathlib import Path
from typing import Any

import torch
from torch import nn

from timm_freq.adversarial import PixelModel
from timm_freq.data import ImageSet, load_cifar10
from timm_freq.errors import InputError
from timm_freq.evaluation import weights_sha256
from timm_freq.models import Provenance, label_names, load_weights, open_model, save_folder
from timm_freq.runtime import resolve_device
from timm_freq.training.config import TrainConfig
from timm_freq.training.run_folder import BEST, LAST, choose_folder, claim, load_checkpoint
from timm_freq.training.trainer import Trainer

logger = logging.getLogger(__name__)


def train(config: TrainConfig) -> Path:
    """Train, export the best epoch to `export/`, and return the run's folder."""
    folder = choose_folder(config)
    device = resolve_device(config.device)
    if not config.data_dir:
        raise InputError("--data-dir is needed: the folder that holds, or is to hold, cifar-10-batches-py")
    train_set = load_cifar10(config.data_dir, "train", download=config.dataset_download)
    held_out = load_cifar10(config.data_dir, "val")
    model = _create_model(config, train_set, resuming=(folder / LAST).exists()).to(device)
    if config.channels_last:
        model.to(memory_format=torch.channels_last)
    pixel_model = PixelModel(model, amp_dtype=torch.bfloat16 if config.amp else None)
    trainer = Trainer(config, pixel_model, train_set, held_out, folder, started_from=_origin(pixel_model, config))
    with claim(folder, config):
        trainer.fit()
        _export(model, config, train_set, folder)
    return folder


def _loads_pretrained(config: TrainConfig) -> bool:
    # Nobody names a folder of trained weights to get random ones.
    return config.pretrained or ":" in config.model


def _origin(pixel_model: PixelModel, config: TrainConfig) -> str | None:
    """Name the first weights, unless they are random. It is published with the model, so it holds no local path."""
    if config.initial_checkpoint or config.model.startswith("local-dir:"):
        return f"sha256:{weights_sha256(pixel_model)}"
    if config.model.startswith("hf-hub:"):
        return config.model
    cfg: Any = pixel_model.model.pretrained_cfg
    return ".".join(filter(None, (cfg["architecture"], cfg.get("tag")))) if config.pretrained else None


def _create_model(config: TrainConfig, train_set: ImageSet, *, resuming: bool) -> nn.Module:
    """A resumed run has every tensor in its checkpoint, so it does not need its first weights any more."""
    torch.manual_seed(config.seed)
    pretrained = _loads_pretrained(config) and not resuming
    arguments = {**config.model_kwargs, "num_classes": len(train_set.label_names), "pretrained": pretrained}
    model = open_model(config.model, **arguments)
    if config.initial_checkpoint and not resuming:
        load_weights(model, config.initial_checkpoint)
    elif pretrained and label_names(model) not in (None, train_set.label_names):
        model.reset_classifier(model.num_classes)  # type: ignore[operator]  # The head was trained for other classes.
    _check_input_sizes(model, config, train_set)
    return model


@torch.no_grad()
def _check_input_sizes(model: nn.Module, config: TrainConfig, train_set: ImageSet) -> None:
    channels, *full_size = train_set.images.shape[1:]
    for size in {tuple(full_size), *((size, size) for size in config.epoch_sizes)}:
        try:
            model.eval()(torch.zeros(1, channels, *size))
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"{config.model} cannot take {size[0]}x{size[1]} images: {error}") from None


def _export(model: nn.Module, config: TrainConfig, train_set: ImageSet, folder: Path) -> None:
    best = load_checkpoint(folder / BEST, config)
    model.load_state_dict(best["state_dict_ema" if config.model_ema else "state_dict"])
    size = best["progress"]["history"][-1]["img_size"]
    input_size = (train_set.images.shape[1], size, size)
    provenance = Provenance(
        attack=config.attack,
        objective=config.objective,
        norm=config.norm,
        eps=config.threat.eps,
        resolution=input_size[1:],
        dataset=config.dataset,
        train_split="train",
        held_out_split="val",
        started_from=best["started_from"],
        epoch=best["epoch"],
        selected_by=config.metric,
    )
    data_config = {"input_size": input_size, "crop_pct": 1.0}
    save_folder(
        model, folder / "export", label_names=train_set.label_names, provenance=provenance, data_config=data_config
    )
    command = ["timm-freq", "eval", "--model", f"local-dir:{folder / 'export'}", "--data-dir", config.data_dir]
    logger.info("Exported epoch %d. Score it with: %s", best["epoch"] + 1, shlex.join(command))
