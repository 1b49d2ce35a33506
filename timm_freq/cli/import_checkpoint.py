"""Turn another repository's checkpoint into a model folder."""

import argparse

from timm_freq.adversarial import parse_budget
from timm_freq.cli.options import KeyValues
from timm_freq.hub import import_checkpoint
from timm_freq.models.input_statistics import STATISTICS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("checkpoint", metavar="CHECKPOINT", help="a PyTorch or safetensors file")
    add("--model", required=True, metavar="NAME", help="the model that is to hold the weights, such as fpcm_wrn34_10")
    add("--output", required=True, metavar="DIR", help="the model folder to write; it must be absent or empty")
    add("--model-kwargs", action=KeyValues, nargs="*", metavar="KEY=VALUE", help="such as width=20 or fpcm=False")
    add("--key", help="which weights to take from a file that has several")
    add("--ignore", nargs="+", default=(), metavar="NAME", help="tensors or modules of the file to leave out")
    add("--normalize", choices=list(STATISTICS), help="how the network's input was normalised, if the file cannot tell")
    add("--mean", nargs="+", type=float, help="in place of --normalize, in [0, 1] pixel units")
    add("--std", nargs="+", type=float, help="goes with --mean")
    add("--labels", help="the class names: cifar10, cifar100, imagenet, or a file with one on each line")
    add("--eps", help="the budget that the weights were trained for, such as 8/255")
    add("--norm", choices=["linf", "l2"], help="the norm of --eps (default: linf)")


def run(args: argparse.Namespace) -> None:
    options = {name: value for name, value in vars(args).items() if name != "command"}
    options["eps"] = None if args.eps is None else parse_budget(args.eps)
    print(import_checkpoint(**options))
