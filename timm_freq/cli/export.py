"""Write a model folder with its card, ready to share."""

import argparse
from pathlib import Path
from typing import Any

from timm_freq.cli.options import MODEL_HELP, check_trained
from timm_freq.errors import InputError
from timm_freq.hub import export


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folder_arguments(parser)
    parser.add_argument("--output", type=Path, required=True, metavar="DIR", help="a new or empty folder")


def run(args: argparse.Namespace) -> None:
    print(export(check_trained(args.model), args.output, **folder_options(args)))


def add_folder_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, help=MODEL_HELP)
    add(
        "--results-file", action="append", default=[], help="a result record; repeatable (default: those in its folder)"
    )
    add("--license", help="a Hub licence id, such as mit (default: that of the weights it started from)")
    add("--dataset-name", help="what the card calls images that came as files")
    add("--notes", type=Path, metavar="FILE", help="Markdown to add to the card")
    add("--onnx", action="store_true", help="also write model.onnx, checked against ONNX Runtime")


def folder_options(args: argparse.Namespace) -> dict[str, Any]:
    try:
        notes = args.notes.read_text(encoding="utf-8-sig") if args.notes else ""
    except UnicodeDecodeError:
        raise InputError(f"{args.notes} is not UTF-8 text") from None
    named = {name: getattr(args, name) for name in ("license", "dataset_name", "onnx")}
    return {"results": args.results_file, "notes": notes, **named}
