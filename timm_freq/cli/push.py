"""Upload a model, with its card, to the Hugging Face Hub."""

import argparse

from timm_freq.cli.export import add_folder_arguments, folder_options
from timm_freq.cli.options import check_trained
from timm_freq.hub import push


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_folder_arguments(parser)
    parser.add_argument("repo_id", metavar="OWNER/NAME")
    parser.add_argument("--public", action="store_true", help="let everyone see it (default: private)")


def run(args: argparse.Namespace) -> None:
    print(push(check_trained(args.model), args.repo_id, public=args.public, **folder_options(args)).url)
