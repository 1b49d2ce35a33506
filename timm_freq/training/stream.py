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
    *("hflip", "workers", "device", "seed", "save_minutes", "log_interval"),
)


def stream_config(
    config: TrainConfig, model: nn.Module, crop_pct: float, folder: Path, earlier: SeenImages
) -> TrainConfig:
    """The run that trains the stream for the one in `folder`: beside it, and on the same crops of the same images."""
    _check_has_stream(model, config)
    if len(earlier.trained):  # A new stream would not hold out the same images as this run.
        raise InputError(f"{config.model} has a trained stream; keep it with --stream-recipe ''")
    folder = folder.resolve() if folder.name in ("", "..") else folder
    inherited = (*_INHERITED, "amp") if config.amp is False else _INHERITED
    first = load_config(config.stream_recipe, {name: getattr(config, name) for name in inherited})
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


def adopt_stream(
    models: list[nn.Module], source: str, config: TrainConfig, earlier: SeenImages, *, resuming: bool
) -> SeenImages:
    """Give `models` the global stream of the model called `source`. Add the files that it has met to `earlier`."""
    _check_has_stream(models[0], config)
    donor = open_model(source)
    if not hasattr(donor, "gas"):
        raise InputError(f"{source} has no global stream to give; it must be a gas_net or a GLP model")
    for model in [] if resuming else models:
        load_weights(model.get_submodule("gas"), donor.get_submodule("gas").state_dict())
    met = read_seen_images(donor)
    return earlier.extended(met.trained, met.held_out)


def _check_has_stream(model: nn.Module, config: TrainConfig) -> None:
    if not isinstance(model, GLP):
        raise InputError(
            f"{config.model} has no global stream to fill; use --model glp_net --model-kwargs backbone=NAME"
        )
