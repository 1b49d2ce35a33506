"""How much entropy the global stream's quick search gives up."""

import argparse
import statistics

import timm
import torch
from timm.data import resolve_input_data_config
from torch import Tensor

from timm_freq.data import open_collection, pixel_transform, stratified_order
from timm_freq.layers import RADII, EntropyFilter


def full_size_entropies(pixels: Tensor) -> Tensor:
    """(radii,) for one (C, H, H) image, by the FFT."""
    cycles, spectrum, found = torch.fft.fftfreq(pixels.shape[1]) * pixels.shape[1], torch.fft.fft2(pixels), []
    for radius in RADII:
        low = torch.fft.ifft2(spectrum * torch.exp(-(cycles[:, None] ** 2 + cycles**2) / (2 * radius**2))).real
        counts = torch.stack(
            [channel.bincount(minlength=256) for channel in (low * 255).round().long().flatten(1).clamp(0, 255)]
        )
        found.append(torch.special.entr(counts / pixels[0].numel()).sum(1).mean() / torch.tensor(2.0).log())
    return torch.stack(found)


def compare_entropy(data_dir: str, count: int) -> None:
    images = open_collection("", data_dir).load("train")
    transform = pixel_transform(resolve_input_data_config(timm.create_model("glp_resnet18")))
    losses = []
    for index in images.indices[stratified_order(images.labels, 0)[:count]].tolist():
        pixels = transform(images.source.read(index)) / 255
        exact = full_size_entropies(pixels)
        losses.append(float(exact.max() - exact[EntropyFilter().entropies(pixels[None]).argmax()]))
    close = sum(loss <= 0.01 for loss in losses)
    print(f"{len(losses)} images at 224 px: the same radius on {losses.count(0)}, within 0.01 bit on {close}")
    print(f"Entropy given up: {statistics.mean(losses):.4f} bit on average, {max(losses):.4f} at most")


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_dir", help="a folder of class folders of photos")
    parser.add_argument("--num-samples", type=int, default=200)
    args = parser.parse_args()
    compare_entropy(args.data_dir, args.num_samples)


if __name__ == "__main__":
    main()
