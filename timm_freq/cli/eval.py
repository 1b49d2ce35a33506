"""Measure a model's clean and robust accuracy."""

import argparse
import logging
from dataclasses import replace
from pathlib import Path

import torch

from timm_freq.adversarial import Threat, parse_budget
from timm_freq.cli.options import add_model_arguments, load_model, positive_int
from timm_freq.cli.scored_images import scored_images
from timm_freq.data import ImageSet, open_collection, stratified_order
from timm_freq.errors import InputError
from timm_freq.evaluation import SUITES, ResultRecord, clean_accuracy, evaluate, suite_title, wilson_interval
from timm_freq.models import Provenance, read_provenance

logger = logging.getLogger(__name__)

CPU_SAMPLES = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("--data-dir", default="", help="a folder of class folders, or of splits of them; or the folder of --dataset")
    add("--dataset", default="", help="torch/cifar10, torch/cifar100, hfds/NAME or wds/ (default: class folders)")
    add("--class-map", default="", help="a text file of the classes to keep, one on each line")
    add("--dataset-download", action="store_true", help="download the data set if it is absent")
    add("--split", help="default: test, else val, else the images that the model has not trained on")
    add("--train-split", default="train", help="where the held-out images are, if there is no test or val split")
    add("--eps", help="the budget in [0, 1] pixel units, such as 8/255 (default: the model's own)")
    add("--norm", choices=["linf", "l2"], help="default: the model's own")
    add("--attack", choices=list(SUITES), default="apgd", help="default: apgd, which is APGD-CE then targeted APGD")
    add("--num-samples", type=_sample_count, metavar="N|all", help=f"default: {CPU_SAMPLES} on a CPU, else all")
    add("--subset", choices=["stratified", "first"], default="stratified", help="default: stratified")
    add("--seed", type=int, default=0, help="seeds the subset and the attacks (default: 0)")
    add("-b", "--batch-size", type=positive_int, default=64, help="default: 64")
    add("--results-file", type=Path, help="write the result record here; rerun the command to resume it")
    add("--skip-whole-split", action="store_true", help="do not also measure clean accuracy on the whole split")


def run(args: argparse.Namespace) -> None:
    if not 0 <= args.seed < 2**32:
        raise InputError(f"--seed must be between 0 and {2**32 - 1}; got {args.seed}")
    model = load_model(args)
    provenance = read_provenance(model)
    threat = _threat(args, provenance)
    if args.results_file and args.results_file.exists():
        raise InputError(f"{args.results_file} exists; delete it or choose another --results-file")
    collection = open_collection(args.dataset, args.data_dir, class_map=args.class_map, download=args.dataset_download)
    split, split_name, warnings = scored_images(collection, args.split, args.train_split, model, provenance)
    sample = _sample(split, args, on_cpu=next(model.parameters()).is_cpu)
    progress_file = _progress_file(args.results_file)

    record = evaluate(
        model,
        sample.batches(args.batch_size),
        eps=threat.eps,
        norm=threat.norm,
        attack=args.attack,
        seed=args.seed,
        progress_file=progress_file,
    )
    subset = "all" if sample is split else args.subset
    warnings += record.warnings
    record = replace(record, dataset=collection.name, split=split_name, subset=subset, warnings=warnings)
    _print_attack(record)
    if sample is split:
        record = replace(record, split_clean_accuracy=record.clean_accuracy, split_num_samples=len(split))
    elif not args.skip_whole_split:
        logger.info("Classifying all %d clean images", len(split))
        whole = clean_accuracy(model, split.batches(args.batch_size))
        record = replace(record, split_clean_accuracy=whole, split_num_samples=len(split))
        _print_accuracy("Clean, whole split", whole, len(split))
    if progress_file:
        record.save(args.results_file)
        progress_file.unlink()


def _sample_count(text: str) -> int | str:
    return text if text == "all" else positive_int(text)


def _threat(args: argparse.Namespace, provenance: Provenance | None) -> Threat:
    trained = provenance.threat if provenance else Threat()
    norm = args.norm or trained.norm
    if args.eps is not None:
        return Threat(norm=norm, eps=parse_budget(args.eps))
    return trained if norm == trained.norm else Threat.of(norm, None)


def _sample(split: ImageSet, args: argparse.Namespace, *, on_cpu: bool) -> ImageSet:
    count = args.num_samples
    if count is None and on_cpu and len(split) > CPU_SAMPLES:
        count = CPU_SAMPLES
        logger.info("Attacking %d of %d images, as this is a CPU; --num-samples changes that", count, len(split))
    if count in (None, "all", len(split)):
        return split
    if count > len(split):
        raise InputError(f"--num-samples is {count}, but the split has {len(split)} images")
    return split.select(
        torch.arange(count) if args.subset == "first" else stratified_order(split.labels, args.seed)[:count]
    )


def _progress_file(results_file: Path | None) -> Path | None:
    if results_file is None:
        logger.info("Without --results-file nothing is saved, and an interrupted evaluation starts again")
        return None
    results_file.parent.mkdir(parents=True, exist_ok=True)
    return results_file.with_name(f"{results_file.name}.progress")


def _print_attack(record: ResultRecord) -> None:
    print(f"{record.model} on {record.dataset} {record.split} ({record.subset}), {record.threat}")
    for warning in record.warnings:
        print(f"Warning: {warning}")
    _print_accuracy("Clean", record.clean_accuracy, record.num_samples)
    _print_accuracy(f"Robust, {suite_title(record.attacks)}", record.robust_accuracy, record.num_samples)


def _print_accuracy(title: str, accuracy: float, count: int) -> None:
    low, high = wilson_interval(accuracy, count)
    print(f"{title:<26}{accuracy:6.2f}%  (95% interval {low:.1f} to {high:.1f}, {count} images)", flush=True)
