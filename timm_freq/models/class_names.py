"""Names for the outputs of a checkpoint, which stores none."""

from collections.abc import Sequence
from pathlib import Path

from timm.data import ImageNetInfo

from timm_freq.data.collection import read_class_map
from timm_freq.errors import InputError

_CIFAR = {
    "cifar10": "airplane automobile bird cat deer dog frog horse ship truck",
    "cifar100": """
        apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus butterfly camel can
        castle caterpillar cattle chair chimpanzee clock cloud cockroach couch crab crocodile cup dinosaur dolphin
        elephant flatfish forest fox girl hamster house kangaroo keyboard lamp lawn_mower leopard lion lizard lobster
        man maple_tree motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree pear pickup_truck
        pine_tree plain plate poppy porcupine possum rabbit raccoon ray road rocket rose sea seal shark shrew skunk
        skyscraper snail snake spider squirrel streetcar sunflower sweet_pepper table tank telephone television tiger
        tractor train trout tulip turtle wardrobe whale willow_tree wolf woman worm
    """,
}


def class_names(labels: str | Path | Sequence[str]) -> tuple[str, ...]:
    """The classes of `cifar10`, `cifar100` or `imagenet`, the lines of a text file, or the names themselves."""
    if not isinstance(labels, str | Path):
        if len(set(labels)) < len(labels):
            raise InputError("each class needs a name of its own; labels lists one twice")
        return tuple(labels)
    if labels in _CIFAR:
        return tuple(_CIFAR[str(labels)].split())
    if labels == "imagenet":  # WordNet ids, which name ImageNet's class folders.
        return tuple(ImageNetInfo().label_names())
    if not Path(labels).is_file():
        raise InputError(f"--labels takes cifar10, cifar100, imagenet or a file with a name on each line; got {labels}")
    return read_class_map(Path(labels))
