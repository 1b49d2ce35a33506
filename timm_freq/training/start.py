"""The model that a run starts from."""

from dataclasses import asdict
from typing import Any

import torch
from timm.data import resolve_input_data_config
from timm.layers import convert_sync_batchnorm
from timm.models import resolve_model_input_args
from torch import nn

from timm_freq.adversarial import PixelModel
from timm_freq.data import ImageSet
from timm_freq.errors import InputError
from timm_freq.evaluation import weights_sha256
from timm_freq.layers import set_statistics
from timm_freq.models import add_fpcm, glp, grafted, label_names, load_weights, open_model, read_weights
from timm_freq.models.builder import backbone_cfg
from timm_freq.models.graft import GRAFT
from timm_freq.training.config import TrainConfig
from timm_freq.training.world import World

_DEFAULT_BACKBONES = {"glp_net": glp.DEFAULT_BACKBONE, GRAFT: grafted.DEFAULT_BACKBONE}


def create_model(config: TrainConfig, images: ImageSet, *, resuming: bool) -> tuple[nn.Module, dict[str, Any]]:
    """The model, and timm's data config for it. A resumed run does not need its first weights any more."""
    requested = _requested_input(config, images)
    arguments = {"drop_rate": config.drop, "drop_path_rate": config.drop_path, **config.model_kwargs}
    try:
        resolved = resolve_model_input_args(config.model, requested, **arguments)
    except (RuntimeError, ValueError, OSError) as error:
        raise InputError(f"cannot open the model {config.model}: {error}") from None
    arguments |= {key: resolved[key] for key in ("in_chans", "img_size") if key in resolved}
    pretrained = config.loads_pretrained and not resuming
    torch.manual_seed(config.seed)
    model = open_model(config.model, pretrained=pretrained, **arguments | {"num_classes": len(images.label_names)})

    tensors = read_weights(config.initial_checkpoint) if config.initial_checkpoint and not resuming else {}
    grafted_already = any("fpcm." in key for key in tensors)
    if config.add_fpcm and grafted_already:
        add_fpcm(model)
    if tensors:
        load_weights(model, tensors)
    elif pretrained and label_names(model) not in (None, class_order(model, config, images)):
        model.reset_classifier(model.num_classes)  # type: ignore[operator]  # The head was trained for other classes.
    if config.add_fpcm and not grafted_already:
        add_fpcm(model)

    try:
        data_config: dict[str, Any] = resolve_input_data_config(model, requested)
    except ValueError as error:
        raise InputError(str(error)) from None
    set_statistics(model, data_config["mean"], data_config["std"])
    _check_input_sizes(model, config, data_config["input_size"])
    return model, data_config


def class_order(model: nn.Module, config: TrainConfig, images: ImageSet) -> tuple[str, ...]:
    """A head that knows these very classes keeps its own order, unless a class map gives one."""
    names = label_names(model) if config.loads_pretrained and not config.class_map else None
    return names if names and set(names) == set(images.label_names) else images.label_names


def place_model(model: nn.Module, config: TrainConfig, data_config: dict[str, Any], world: World) -> PixelModel:
    if config.sync_bn and world.size > 1:
        if world.device.type == "cpu":
            raise InputError("--sync-bn needs GPUs; without it the ranks still average their running statistics")
        model = convert_sync_batchnorm(model)
    model.to(world.device)
    if config.channels_last:
        model.to(memory_format=torch.channels_last)
    if config.grad_checkpointing:
        try:
            model.set_grad_checkpointing(True)  # type: ignore[operator]
        except AssertionError:
            raise InputError(f"{config.model} does not support --grad-checkpointing") from None
    amp_dtype = getattr(torch, config.amp_dtype) if config.amp else None
    return PixelModel(model, data_config["mean"], data_config["std"], amp_dtype=amp_dtype)


def origin(pixel_model: PixelModel, config: TrainConfig) -> str | None:
    """Name the first weights, unless they are random. It is published with the model, so it holds no local path."""
    overlay = config.model_kwargs.get("pretrained_cfg_overlay") or {}
    from_file = config.initial_checkpoint or (config.pretrained and overlay.get("file"))
    if from_file or any(name.startswith("local-dir:") for name in (config.model, config.stream_from)):
        return f"sha256:{weights_sha256(pixel_model)}"
    return " + ".join(filter(None, (_published_name(pixel_model, config), config.stream_from))) or None


def _published_name(pixel_model: PixelModel, config: TrainConfig) -> str | None:
    if config.model.startswith("hf-hub:"):
        return config.model
    if not config.pretrained:
        return None
    cfg: Any = pixel_model.model.pretrained_cfg
    name = config.model.partition(".")[0]
    if name in _DEFAULT_BACKBONES and not cfg.get("source"):
        cfg = backbone_cfg(config.model_kwargs.get("backbone", _DEFAULT_BACKBONES[name])).to_dict()
        name = cfg["architecture"]
    return str(cfg.get("hf_hub_id") or ".".join(filter(None, (name, cfg.get("tag")))))


def _requested_input(config: TrainConfig, images: ImageSet) -> dict[str, Any]:
    names = ("img_size", "input_size", "mean", "std", "crop_pct", "interpolation")
    requested = {name: value for name, value in asdict(config).items() if name in names and value}
    if images.stored_shape:  # CIFAR's threat is defined on its own pixels.
        requested.setdefault("crop_pct", 1.0)
        if not config.input_size:
            requested.setdefault("img_size", images.stored_shape[1:])
    return requested


@torch.no_grad()
def _check_input_sizes(model: nn.Module, config: TrainConfig, input_size: tuple[int, ...]) -> None:
    channels, *full_size = input_size
    for size in {tuple(full_size), *((size, size) for size in config.epoch_sizes)}:
        try:
            model.eval()(torch.zeros(1, channels, *size))
        except (RuntimeError, AssertionError) as error:
            raise InputError(f"{config.model} cannot take {size[0]}x{size[1]} images: {error}") from None
