"""A whole run: from settings to a model folder."""

import logging
import shlex
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from timm_freq.data import (
    HELD_OUT,
    Collection,
    ImageSet,
    SeenImages,
    hold_out,
    note_shrinking,
    open_collection,
    without_trained,
)
from timm_freq.errors import InputError
from timm_freq.hub import write_card
from timm_freq.models import Provenance, read_import, read_provenance, read_seen_images, save_folder
from timm_freq.training.config import TrainConfig
from timm_freq.training.defaults import fill_defaults, with_relative_lr
from timm_freq.training.feed import Feed
from timm_freq.training.frozen import FeatureFeed, check_head_only
from timm_freq.training.precision import uses_amp
from timm_freq.training.reporting import check_trackers, plot_curves
from timm_freq.training.run_folder import BEST, LAST, choose_folder, claim, load_checkpoint, read_checkpoint
from timm_freq.training.signals import Interrupted
from timm_freq.training.start import class_order, create_model, origin, place_model
from timm_freq.training.stream import adopt_stream, stream_config
from timm_freq.training.trainer import Trainer
from timm_freq.training.updater import Diverged
from timm_freq.training.world import World, joined_world

logger = logging.getLogger(__name__)


def train(config: TrainConfig) -> Path:
    """Train, export the best epoch to `export/`, and return the run's folder."""
    check_trackers(config)
    with joined_world(config.device) as world:
        return _train(config, world)


def _train(config: TrainConfig, world: World) -> Path:
    folder = world.agree(choose_folder(config))
    resuming = world.agree((folder / LAST).exists())
    collection = open_collection(
        config.dataset, config.data_dir, class_map=config.class_map, download=config.dataset_download
    )
    images = _list_training_images(collection, config, world)
    model, data_config = create_model(config, images, resuming=resuming)
    earlier = read_seen_images(model) if config.loads_pretrained else SeenImages()
    if config.head_only:
        check_head_only(model, world)
    stream_run = None
    if config.stream_from:
        earlier = adopt_stream([model], config.stream_from, config, earlier, resuming=resuming)
    elif config.stream_recipe:
        stream_run = stream_config(config, model, data_config["crop_pct"], folder, earlier)

    images = images.relabel(class_order(model, config, images)).checked()
    train_set, held_out, held_out_split = _split(collection, images, config, earlier)
    note_shrinking(images.side, data_config)
    trained_for = (read_provenance(model) or read_import(model)) if config.loads_pretrained else None
    side = min(data_config["input_size"][1:])
    resumed = TrainConfig(**read_checkpoint(folder / LAST)["config"]) if resuming else None
    config = with_relative_lr(config, model, resumed)
    config = fill_defaults(config, side=side, train_images=len(train_set), ranks=world.size, earlier=trained_for)
    if resumed and config.amp is None:  # The run may have begun on other hardware.
        config = replace(config, amp=resumed.amp)
    config = replace(config, amp=world.agree(uses_amp(config, model, data_config["input_size"], world.device)))
    pixel_model = place_model(model, config, data_config, world)
    make_feed = partial(FeatureFeed, pixel_model) if config.head_only else Feed
    feed = make_feed(config, train_set, held_out, data_config, world)
    trainer = Trainer(config, pixel_model, feed, folder, started_from=origin(pixel_model, config))

    if stream_run:  # Only now, when every setting of this run has been accepted.
        source = _train_stream(stream_run, folder, world, done=resuming)
        models = [model, trainer.updater.scored_model.model]
        earlier = adopt_stream(models, source, config, earlier, resuming=resuming)

    seen = earlier.extended(train_set.digests, held_out.digests)
    train_split = collection.find(config.train_split)
    data = {"dataset": collection.name, "train_split": train_split, "held_out_split": held_out_split}
    export = partial(_export, trainer, data, data_config, seen, has_test_split=bool(collection.find("test")))
    with claim(folder, config) if world.primary else nullcontext():
        try:
            trainer.fit(resuming=resuming)
        except Diverged:
            export()
            raise
        except torch.cuda.OutOfMemoryError:
            if trainer.progress.step == 0:  # Nothing is lost, and the same --experiment can take a smaller batch.
                for name in (LAST, "args.yaml"):
                    (folder / name).unlink(missing_ok=True)
            raise
        export()
    return folder


def _train_stream(config: TrainConfig, parent: Path, world: World, *, done: bool) -> str:
    """Train the global stream for the run in `parent`, unless that is `done`. Return the string that opens it."""
    if not done:
        logger.info("First the global stream, alone")
        try:
            _train(config, world)
        except Interrupted as stop:  # The stream's own advice would finish this stage only.
            flags = shlex.join(["--experiment", parent.name, "--resume", "auto"])
            raise Interrupted(f"saved the stream; repeat the command with {flags}", stop.signal_number) from None
    return f"local-dir:{Path(config.output, config.experiment, 'export')}"


def _list_training_images(collection: Collection, config: TrainConfig, world: World) -> ImageSet:
    if not world.primary:
        world.wait()  # For any download.
    images = collection.load(config.train_split)
    if world.primary:
        world.wait()
    count = len(images.label_names)
    if count < 2:
        raise InputError(f"training needs at least two classes; the data has only {images.label_names[0]!r}")
    if config.num_classes not in (None, count):
        raise InputError(f"--num-classes is {config.num_classes}, but the data has {count}; leave the flag out")
    counts = images.labels.bincount(minlength=count).tolist()
    if empty := [name for name, size in zip(images.label_names, counts, strict=True) if size == 0]:
        logger.warning("Warning: these classes have no training images: %s", ", ".join(empty))
    return images


def _split(
    collection: Collection, images: ImageSet, config: TrainConfig, earlier: SeenImages
) -> tuple[ImageSet, ImageSet, str]:
    """The images to train on, those that choose the best epoch, and the name of their split."""
    name = config.val_split or collection.find("val")
    if name is None:
        return *hold_out(images, config.val_fraction, earlier), HELD_OUT
    held_out = collection.load(name).relabel(images.label_names, "the training split").checked()
    name = collection.find(name) or name
    if name == collection.find(config.train_split):
        raise InputError(f"--train-split and --val-split are both {name}")
    if images.digests is not None:
        held_out = without_trained(held_out, torch.cat([images.digests, earlier.trained]), name)
    return images, held_out, name


def _export(
    trainer: Trainer, data: dict[str, Any], data_config: dict[str, Any], seen: SeenImages, *, has_test_split: bool
) -> None:
    config, folder, model = trainer.config, trainer.folder, trainer.model.model
    if trainer.world.primary and trainer.progress.history:
        best = load_checkpoint(folder / BEST, config)
        model.load_state_dict(best["state_dict_ema" if config.model_ema else "state_dict"])
        size = trainer.feed.image_size(best["epoch"])
        provenance = Provenance(
            attack=config.attack,
            objective=config.objective,
            awp=config.awp,
            norm=config.norm,
            eps=config.threat.eps,
            resolution=size,
            started_from=best["started_from"],
            epoch=best["epoch"],
            selected_by=config.metric,
            **data,
        )
        data_config = data_config | {"input_size": (data_config["input_size"][0], *size)}
        names = trainer.feed.train_set.label_names
        save_folder(
            model, folder / "export", label_names=names, provenance=provenance, seen=seen, data_config=data_config
        )
        write_card(folder / "export")
        plot_curves(trainer.progress.history, best["epoch"], folder / "curves.png")
        flags = {"--data-dir": config.data_dir, "--dataset": config.dataset, "--class-map": config.class_map}
        if config.val_split and not has_test_split:
            flags["--split"] = config.val_split
        elif config.train_split != "train":
            flags["--train-split"] = config.train_split
        command = ["timm-freq", "eval", "--model", f"local-dir:{folder / 'export'}"]
        command += [word for flag, value in flags.items() if value for word in (flag, value)]
        if trainer.progress.guesses(best["epoch"], trainer.feed.majority_share):
            logger.warning("Warning: no epoch beat always naming the commonest class. Try a smaller --eps or --lr")
        logger.info("Exported epoch %d. Score it with: %s", best["epoch"] + 1, shlex.join(command))
    trainer.world.wait()
