"""`timm-freq`: each command parses its flags, calls the library and prints."""

import argparse
import logging
import sys
from collections.abc import Sequence
from typing import NoReturn

import torch

from timm_freq.cli import eval as eval_command
from timm_freq.cli import explain, export, import_checkpoint, predict, push, train
from timm_freq.errors import InputError
from timm_freq.runtime import keep_freed_memory
from timm_freq.version import __version__

COMMANDS = {
    "train": train,
    "eval": eval_command,
    "predict": predict,
    "explain": explain,
    "import": import_checkpoint,
    "export": export,
    "push": push,
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        if "--eps: expected" in message:  # argparse takes -8/255 for a flag.
            message = "--eps needs a budget that is zero or positive, such as 8/255"
        raise InputError(f"{message} (see --help)")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Results go to standard output, all else to standard error."""
    parser = _Parser(prog="timm-freq", description="Adversarially robust image models for timm.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in COMMANDS.items():
        module.add_arguments(
            commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        )
    logger, handler = logging.getLogger("timm_freq"), logging.StreamHandler()
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    keep_freed_memory()
    try:
        args = parser.parse_args(argv)
        COMMANDS[args.command].run(args)
    except (InputError, OSError) as error:
        print(f"error: {' '.join(str(error).splitlines())}", file=sys.stderr)
        return 2
    except torch.cuda.OutOfMemoryError:
        print("error: the device ran out of memory; lower -b", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        print(f"interrupted: {interrupt}" if interrupt.args else "interrupted", file=sys.stderr)
        return 128 + getattr(interrupt, "signal_number", 2)
    finally:
        logger.removeHandler(handler)
    return 0
