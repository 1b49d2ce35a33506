"""Which start suits a small data set? Fine-tunes on 20 classes of a split Caltech101, with N-FGSM.

Each run trains on train/, of which it holds out a tenth to pick its epoch. The runs that tune the recipe are scored on
val/, and the others on test/. Scores are masks over the images, clean and under PGD-10.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

import study
import torch
from timm.data import resolve_input_data_config
from torch import nn

from timm_freq import PGD, Threat
from timm_freq.adversarial import folded
from timm_freq.data import ImageSet, open_collection, pixel_transform
from timm_freq.evaluation.scoring import is_correct, scoring
from timm_freq.models import label_names, read_provenance

CLASSES = str(Path(__file__).with_name("downstream_classes.txt"))
BATCH = 32
_IMAGENET = {"img_size": 96, "epochs": 5}
_ROBUST = {"model": "fpcm_resnet18", "epochs": 5}
TRIALS: dict[str, dict[str, Any]] = {
    "adamw": _IMAGENET | {"lr": 2e-3},
    "adamw_6e-3": _IMAGENET | {"lr": 6e-3},
    "muon": _IMAGENET | {"opt": "nmuon", "lr": 2e-3},
    "lamb_6e-3": _IMAGENET | {"opt": "lamb", "lr": 6e-3},
    "lamb_2e-2": _IMAGENET | {"opt": "lamb", "lr": 2e-2},
    "adamw_rising": _IMAGENET | {"lr": 2e-3, "eps_warmup_epochs": 2},
    "lamb_6e-3_rising": _IMAGENET | {"opt": "lamb", "lr": 6e-3, "eps_warmup_epochs": 2},
    "robust32_adamw": _ROBUST | {"lr": 2e-3},
    "robust32_adamw_6e-3": _ROBUST | {"lr": 6e-3},
    "robust32_lamb_6e-3": _ROBUST | {"opt": "lamb", "lr": 6e-3},
}
_GROWING = {"epochs": 5, "epoch_sizes": [112, 112, 160]}
STARTS: dict[str, dict[str, Any]] = {
    "random32": {"model": "fpcm_resnet18", "pretrained": False},
    "robust32": {"model": "fpcm_resnet18"},
    "imagenet32": {"model": "fpcm_resnet18_224", "img_size": 32},
    "plain224": _GROWING | {"model": "resnet18.a1_in1k"},
    "fpcm224": _GROWING | {"model": "fpcm_resnet18_224"},
    # glp_resnet18's network. Its own weights have met these training images, and come with another backbone.
    "glp224": _GROWING | {"model": "glp_net", "model_kwargs": {"backbone": "resnet18.a1_in1k"}},
}


def masks(network: nn.Module, images: ImageSet, threat: Threat) -> dict[str, str]:
    images = images.relabel(label_names(network) or ())
    images = replace(images, transform=pixel_transform(resolve_input_data_config(network)))
    clean, robust = [], []
    with scoring(network) as model, folded(model, next(iter(images.batches(1)))[0]):
        torch.manual_seed(0)
        for pixels, labels in images.batches(BATCH):
            clean.append(is_correct(model, pixels, labels))
            examples = PGD(threat=threat).until_fooled(model, pixels, labels)
            robust.append(clean[-1] & is_correct(model, examples, labels))
    found = {"clean": clean, "pgd": robust}
    return {name: "".join(map(str, torch.cat(parts).int().tolist())) for name, parts in found.items()}


def measure(run: str, data_dir: Path, folder: Path) -> study.Result:
    shared = {"data_dir": data_dir / "train", "class_map": CLASSES, "attack": "n-fgsm"}
    model, result = study.trained("finetune", shared | (TRIALS | STARTS)[run], folder)
    split, provenance = "val" if run in TRIALS else "test", read_provenance(model)
    assert provenance
    images = open_collection("", str(data_dir), class_map=CLASSES).load(split)
    return result | {"split": split} | masks(model, images, Threat(eps=provenance.eps))


if __name__ == "__main__":
    study.main("downstream", __doc__, [*TRIALS, *STARTS], measure)
