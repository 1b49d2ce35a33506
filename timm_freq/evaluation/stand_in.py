"""Let a reference attack search a faster copy of the model, without letting the copy decide anything."""

import copy
from collections.abc import Callable

import torch
from torch import Tensor

from timm_freq.adversarial import PixelModel, folded, has_fast_convolutions

# Other code may depend on rounding or differentiate inside its forward pass, as some defences do.
_KNOWN_CODE = ("torch.nn.", "timm.", "timm_freq.")


def attack_stand_in(
    attack: Callable[[PixelModel, Tensor, Tensor], Tensor], model: PixelModel, images: Tensor, labels: Tensor
) -> Tensor:
    """Run `attack` on a folded fp32 copy with Winograd's convolutions, or on `model` where that gains nothing.

    The attack returns an image unchanged unless it has fooled what it was given. It stops working on an image once the
    copy is wrong about it, so any such image that `model` gets right is attacked again, on `model`.
    """
    known = all(type(module).__module__.startswith(_KNOWN_CODE) for module in model.modules())
    if not (known and has_fast_convolutions(model)):
        return attack(model, images, labels)
    fast = copy.deepcopy(model)
    with folded(fast, images):
        adversarial = attack(fast, images, labels)
        given_up = (adversarial != images).flatten(1).any(1) | (fast(images).argmax(1) != labels)
    (disputed,) = torch.where(given_up & (model(adversarial).argmax(1) == labels))
    if len(disputed):
        adversarial[disputed] = attack(model, images[disputed], labels[disputed])
    return adversarial
