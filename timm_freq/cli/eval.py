"""Measure a model's clean and robust accuracy."""

import argparse
import logging
import re
from dataclasses import replace
from pathlib import Path

import torch
from timm.data import resolve_input_data_config
from torch import nn

from timm_freq.adversarial import Threat, parse_budget
from timm_freq.cli.options import add_model_arguments, load_model, positive_int
from timm_freq.cli.scored_images import scored_images
from timm_freq.data import ImageSet, open_collection, stratified_order
from timm_freq.errors import InputError
from timm_freq.evaluation import (
    SUITES,
    ResultRecord,
    clean_accuracy,
    evaluate_curve,
    find_examples,
    framed,
    save_records,
    suite_title,
    wilson_interval,
    write_report,
)
from timm_freq.models import Imported, Provenance, read_import, read_provenance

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
    add("--eps", nargs="+", help="budgets in [0, 1] pixel units, such as 8/255 (default: the model's own)")
    add("--norm", choices=["linf", "l2"], help="default: the model's own")
    add("--attack", choices=list(SUITES), default="apgd", help="default: apgd, which is APGD-CE then targeted APGD")
    add("--restarts", type=positive_int, default=1, help="random starts of --attack pgd (default: 1)")
    add("--num-samples", type=_sample_count, metavar="N|all", help=f"default: {CPU_SAMPLES} on a CPU, else all")
    add("--subset", choices=["stratified", "first"], default="stratified", help="default: stratified")
    add("--seed", type=int, default=0, help="seeds the subset and the attacks (default: 0)")
    add("-b", "--batch-size", type=positive_int, default=64, help="default: 64")
    add("--results-file", type=Path, help="write the result record here; rerun the command to resume it")
    add("--report", type=Path, help="write one HTML page with the curve, the classes and examples here")
    add("--save-examples", type=Path, metavar="DIR", help="write up to eight adversarial images into this folder")
    add("--skip-checks", action="store_true", help="do not look for masked gradients")
    add("--skip-whole-split", action="store_true", help="do not also measure clean accuracy on the whole split")


def run(args: argparse.Namespace) -> None:
    if not 0 <= args.seed < 2**32:
        raise InputError(f"--seed must be between 0 and {2**32 - 1}; got {args.seed}")
    model = load_model(args.model, args.device)
    provenance = read_provenance(model)
    threats = _threats(args, provenance or read_import(model))
    outputs = {"--results-file": args.results_file, "--report": args.report, "--save-examples": args.save_examples}
    _check_outputs({flag: path for flag, path in outputs.items() if path})
    collection = open_collection(args.dataset, args.data_dir, class_map=args.class_map, download=args.dataset_download)
    split, split_name, warnings = scored_images(collection, args.split, args.train_split, model, provenance)
    sample = _sample(split, args, on_cpu=next(model.parameters()).is_cpu)
    if args.subset == "first" and (lost := len(split.labels.unique()) - len(sample.labels.unique())):
        warnings.append(
            f"the first {len(sample)} images leave out {lost} of the classes; --subset stratified mixes them"
        )
    progress_file = _progress_file(args.results_file)

    records = evaluate_curve(
        model,
        sample.batches(args.batch_size),
        eps=[threat.eps for threat in threats],
        norm=threats[0].norm,
        attack=args.attack,
        restarts=args.restarts,
        seed=args.seed,
        checks=not args.skip_checks,
        progress_file=progress_file,
    )
    subset = "all" if sample is split else args.subset
    records = [
        replace(record, dataset=collection.name, split=split_name, subset=subset, warnings=warnings + record.warnings)
        for record in records
    ]
    _print_attack(records)
    if sample is split or not args.skip_whole_split:
        whole = records[0].clean_accuracy
        if sample is not split:
            logger.info("Classifying all %d clean images", len(split))
            whole = clean_accuracy(model, split.batches(args.batch_size))
            _print_accuracy("Clean, whole split", whole, len(split))
        records = [replace(record, split_clean_accuracy=whole, split_num_samples=len(split)) for record in records]
    if args.report or args.save_examples:
        _write_pictures(args, model, sample, records)
    if progress_file:  # Last, so that the same command can still resume until all is written.
        save_records(records, args.results_file)
        progress_file.unlink()


def _check_outputs(paths: dict[str, Path]) -> None:
    if len({path.resolve() for path in paths.values()}) < len(paths):
        raise InputError(f"{' and '.join(paths)} need different paths")
    for flag, path in paths.items():
        if flag == "--save-examples" and path.is_dir():
            if any(path.glob("*.png")):
                raise InputError(f"{path} holds pictures already; choose another {flag}")
        elif path.exists():
            raise InputError(f"{path} exists; delete it or choose another {flag}")
        path.parent.mkdir(parents=True, exist_ok=True)


def _write_pictures(args: argparse.Namespace, model: nn.Module, sample: ImageSet, records: list[ResultRecord]) -> None:
    mixed = sample.select(stratified_order(sample.labels, args.seed))
    examples = find_examples(model, mixed.batches(args.batch_size), records[-1].threat, seed=args.seed)
    if not examples:
        logger.info("PGD-20 found no example that still fools the model once it is rounded to 8 bits")
    if args.report:
        write_report(args.report, records, examples, sample.label_names)
    if args.save_examples:
        args.save_examples.mkdir(exist_ok=True)
        config = resolve_input_data_config(model)
        images = [(example, image) for example in examples if (image := framed(example.adversarial, config))]
        for number, (example, image) in enumerate(images):
            names = (re.sub(r"\W+", "_", sample.label_names[k])[:30] for k in (example.label, example.answer))
            image.save(args.save_examples / f"{number}-{'-as-'.join(names)}.png")
        logger.info("Saved %d adversarial images in %s", len(images), args.save_examples)


def _sample_count(text: str) -> int | str:
    return text if text == "all" else positive_int(text)


def _threats(args: argparse.Namespace, origin: Provenance | Imported | None) -> list[Threat]:
    trained = Threat.of(origin.norm, origin.eps) if origin and origin.norm else Threat()
    norm = args.norm or trained.norm
    if args.eps is not None:
        return [Threat(norm=norm, eps=parse_budget(text)) for text in args.eps]
    return [trained if norm == trained.norm else Threat.of(norm, None)]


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
    return results_file.with_name(f"{results_file.name}.progress")


def _print_attack(records: list[ResultRecord]) -> None:
    first = records[0]
    print(f"{first.model} on {first.dataset} {first.split} ({first.subset}), {suite_title(first.attacks)}")
    for warning in dict.fromkeys(warning for record in records for warning in record.warnings):
        print(f"Warning: {warning}")
    _print_accuracy("Clean", first.clean_accuracy, first.num_samples)
    for record in records:
        _print_accuracy(f"Robust, {record.threat}", record.robust_accuracy, record.num_samples)


def _print_accuracy(title: str, accuracy: float, count: int) -> None:
    low, high = wilson_interval(accuracy, count)
    print(f"{title:<26}{accuracy:6.2f}%  (95% interval {low:.1f} to {high:.1f}, {count} images)", flush=True)
