"""Draw a model's spectrum, its Grad-CAM, or its global stream's choice of cutoff."""

import argparse
from dataclasses import replace
from pathlib import Path

from timm.data import resolve_input_data_config
from torch import Tensor, nn

from timm_freq.cli.options import add_model_arguments, load_model, positive_int
from timm_freq.data import open_collection, pixel_transform, read_image, stratified_order
from timm_freq.errors import InputError
from timm_freq.layers import GAS
from timm_freq.models import label_names

# ruff: noqa: PLC0415  # Only this command needs matplotlib, which is slow to import.


def add_arguments(parser: argparse.ArgumentParser) -> None:
    kinds = parser.add_subparsers(dest="kind", required=True)
    for kind, draw in (("spectrum", _spectrum), ("gradcam", _gradcam), ("cutoff", _cutoff)):
        command = kinds.add_parser(kind, help=draw.__doc__, description=draw.__doc__, allow_abbrev=False)
        command.set_defaults(draw=draw)
        add_model_arguments(command, several=kind == "spectrum")
        add = command.add_argument
        add("--output", type=Path, default=Path(f"output/{kind}.png"), help=f"default: output/{kind}.png")
        if kind == "spectrum":
            add("--data-dir", default="", help="a folder of class folders, or of splits of them; or that of --dataset")
            add("--dataset", default="", help="as for eval (default: class folders)")
            add("--dataset-download", action="store_true", help="download the data set if it is absent")
            add("--img-size", type=positive_int, nargs="+", metavar="N", help="one for each model (default: its own)")
            add("--split", default="train", help="default: train")
            add("--num-samples", type=positive_int, default=128, help="a sample across the classes (default: 128)")
        else:
            add("image", metavar="IMAGE")


def run(args: argparse.Namespace) -> None:
    if args.output.suffix.lower() not in (".png", ".svg", ".pdf"):
        raise InputError(f"--output must end in .png, .svg or .pdf; got {args.output}")
    if args.output.exists():
        raise InputError(f"{args.output} exists; delete it or choose another --output")
    figure = args.draw(args)
    args.output.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(args.output, dpi=110)
    print(args.output)


def _spectrum(args: argparse.Namespace) -> object:
    """The high-frequency share after each block, for one or several models."""
    from timm_freq.explain import measure_spectrum, plot_spectra

    sizes = args.img_size or [None] * len(args.model)
    if len(sizes) != len(args.model):
        raise InputError(f"--img-size needs a size for each of the {len(args.model)} models; got {len(sizes)}")
    images = open_collection(args.dataset, args.data_dir, download=args.dataset_download).load(args.split)
    images, spectra = images.select(stratified_order(images.labels, 0)[: args.num_samples]).checked(), {}
    for name, size in zip(args.model, sizes, strict=True):
        model = load_model(name, args.device)
        try:
            config = resolve_input_data_config(model, {"img_size": size})
        except ValueError as error:
            raise InputError(f"{name}: {error}") from None
        fitted = replace(images, transform=pixel_transform(config))
        spectra[f"{name}, {config['input_size'][1]} px"] = measure_spectrum(model, fitted.batches(16))
    return plot_spectra(spectra)


def _gradcam(args: argparse.Namespace) -> object:
    """Where in an image the model finds its answer, for each stream."""
    from timm_freq.explain import grad_cam, plot_grad_cam

    model = load_model(args.model, args.device)
    pixels, names = _pixels(args.image, model), label_names(model)
    heats, (answer,) = grad_cam(model, pixels[None])
    title = f"Grad-CAM for {names[answer] if names else f'class {answer}'}"
    return plot_grad_cam(pixels, {name: heat[0] for name, heat in heats.items()}, title)


def _cutoff(args: argparse.Namespace) -> object:
    """The global stream's entropy at each radius, and the filtered image."""
    from timm_freq.explain import plot_cutoff

    model = load_model(args.model, args.device)
    if not any(isinstance(layer, GAS) for layer in model.modules()):
        raise InputError(f"{args.model} has no global stream; try --model gas_net.shapes")
    return plot_cutoff(_pixels(args.image, model))


def _pixels(path: str, model: nn.Module) -> Tensor:
    return pixel_transform(resolve_input_data_config(model))(read_image(path)) / 255
