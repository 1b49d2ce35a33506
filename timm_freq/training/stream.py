"""The first stage of a GLP model: its global stream, trained alone."""

from dataclasses import replace
from pathlib import Path

from torch import nn

from timm_freq.data import SeenImages
from timm_freq.errors import InputError
from timm_freq.models import GLP, load_weights, open_model, read_seen_images
from timm_freq.training.config import TrainConfig
from timm_freq.training.recipe import load_config

_INHERITED = (
    *("data_dir", "dataset", "dataset_download", "train_split", "val_split", "val_fraction", "class_map"),
    *("workers", "device", "seed", "save_minutes", "log_interval"),
)


def stream_config(config: TrainConfig, model: nn.Module, crop_pct: float, folder: Path) -> TrainConfig:
    """The run that trains the stream for the one in `folder`: beside it, and on the same crops of the same images."""
    _check_has_stream(model, config)
    first = load_config(config.stream_recipe, {name: getattr(config, name) for name in _INHERITED})
    if first.stream_recipe:
        raise InputError(f"the recipe {config.stream_recipe} has a stream_recipe of its own")
    return replace(
        first,
        crop_pct=crop_pct,
        model_kwargs=first.model_kwargs | {"in_chans": model.in_chans},
        output=str(folder.parent),
        experiment=f"{folder.name}-stream",
        resume="auto" if config.resume else "",
    )


def adopt_stream(model: nn.Module, source: str, config: TrainConfig, *, resuming: bool) -> SeenImages:
    """Give `model` the global stream of the model called `source`. Return the files that this stream has met."""
    _check_has_stream(model, config)
    donor = open_model(source)
    if not hasattr(donor, "gas"):
        raise InputError(f"{source} has no global stream to give; it must be a gas_net or a GLP model")
    if not resuming:
        load_weights(model.get_submodule("gas"), donor.get_submodule("gas").state_dict())
    return read_seen_images(donor)


def _check_has_stream(model: nn.Module, config: TrainConfig) -> None:
    if not isinstance(model, GLP):
        raise InputError(
            f"{config.model} has no global stream to fill; use --model glp_net --model-kwargs backbone=NAME"
        )
