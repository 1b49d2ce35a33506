"""How other repositories name their tensors, and what those names say about the network."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

from torch import Tensor

from timm_freq.errors import InputError
from timm_freq.models.input_statistics import STATISTICS, Statistics

_WRNS = {"fpcm_wrn34_10": (34, 10), "fpcm_wrn28_10": (28, 10), "fpcm_wrn70_16": (70, 16)}
_RESNETS = {"fpcm_resnet18": (2, 2, 2, 2)}
_RESNETS_224 = {"fpcm_resnet18_224": (2, 2, 2, 2), "fpcm_resnet50_224": (3, 4, 6, 3)}
_GATES = {r"^layer(\d)\.fpcm\.gate\.": r"attn\1.projection."}
_CIFAR_RESNET = {r"^fc\.": "linear.", r"\.downsample\.": ".shortcut."}


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One family of checkpoints.

    Attributes:
        models: The entry points that can hold it.
        renames: Substitutions, in order, that turn our tensors' names into theirs.
        unused: Their tensors that no forward pass reads.
        arguments: What the constructor needs to compute the same function.
        statistics: The normalisation that every covered source uses, by number of classes; None stands for any.
        preprocessing: Where their resize and crop differ from the entry point's.
        question: An argument on which the sources disagree, and how to ask for it.
    """

    name: str
    models: Mapping[str, tuple[int, ...]]
    renames: Mapping[str, str] = field(default_factory=dict)
    unused: str = "(?!)"
    has_fpcm: bool = False
    arguments: Mapping[str, Any] = field(default_factory=dict)
    statistics: Mapping[int | None, Statistics] = field(default_factory=dict)
    preprocessing: Mapping[str, Any] = field(default_factory=dict)
    question: tuple[str, str] | None = None

    def their_name(self, name: str) -> str:
        for ours, theirs in self.renames.items():
            name = re.sub(ours, theirs, name)
        return name

    def fitting_model(self, tensors: Mapping[str, Tensor]) -> tuple[str, dict[str, Any]] | None:
        """The entry point and the arguments that give a network of this size, if there are any."""
        stages = range(1, 4 if self.models is _WRNS else 5)
        first = [tensors.get(self.their_name(f"layer{stage}.0.conv2.weight")) for stage in stages]
        widths = tuple(len(weight) for weight in first if weight is not None and weight.ndim)
        if len(widths) < len(stages):
            return None
        layers = tuple(self._blocks(tensors, stage) for stage in stages)
        if self.models is _WRNS:
            size = 6 * max(layers) + 4, widths[0] // 16
            name = next((name for name in _WRNS if _WRNS[name] == size), None)
            return (name, {}) if name else (next(iter(_WRNS)), {"depth": size[0], "width": size[1]})
        name, base_width = next(iter(self.models)), 64
        if (expanding := tensors.get("layer1.0.conv3.weight")) is not None and expanding.ndim:
            name, base_width = "fpcm_resnet50_224", 64 * 4 * widths[0] // len(expanding)
        channels = tuple(64 * width // base_width for width in widths)
        usual = {"layers": self.models[name], "channels": (64, 128, 256, 512), "base_width": 64}
        found = {"layers": layers, "channels": channels, "base_width": base_width}
        return name, {key: value for key, value in found.items() if value != usual[key]}

    def _blocks(self, tensors: Mapping[str, Tensor], stage: int) -> int:
        prefixes = ((index, self.their_name(f"layer{stage}.{index}.")) for index in count())
        return next(index for index, prefix in prefixes if not any(name.startswith(prefix) for name in tensors))


WRN = Layout(
    name="trades-wrn",
    models=_WRNS,
    renames={r"^layer(\d)\.": r"block\1.layer.", r"\.downsample\.": ".convShortcut.", r"^norm\.": "bn1."},
    unused=r"sub_block1\.",
)
FPCM_WRN = replace(
    WRN,
    name="fpcm-wrn",
    renames=_GATES | dict(WRN.renames),
    has_fpcm=True,
    arguments={"gate": "dense", "spectrum": "flat"},
    statistics={None: STATISTICS["cifar10"]},  # Their forward pass applies these to CIFAR-100 too.
)
GOWAL_WRN = Layout(
    name="gowal-wrn",
    models=_WRNS,
    renames={
        r"^conv1\.": "init_conv.",
        r"^norm\.": "batchnorm.",
        r"^fc\.": "logits.",
        r"\.downsample\.": ".shortcut.",
        **{rf"^layer{index + 1}\.": f"layer.{index}.block." for index in range(3)},
        **{rf"\.bn{index + 1}\.": f".batchnorm_{index}." for index in range(2)},
        **{rf"\.conv{index + 1}\.": f".conv_{index}." for index in range(2)},
    },
    arguments={"act_layer": "silu", "pad_type": "same"},
    statistics={10: STATISTICS["cifar10"], 100: Statistics((0.5071, 0.4865, 0.4409), (0.2673, 0.2564, 0.2762))},
)
RESNET = Layout(name="cifar-resnet", models=_RESNETS, renames=_CIFAR_RESNET)
FPCM_RESNET = Layout(
    name="fpcm-resnet",
    models=_RESNETS,
    renames=_GATES | _CIFAR_RESNET,
    unused=r"attn\d\.learnable_freq_control$",
    has_fpcm=True,
    arguments={"gate": "depthwise", "spectrum": "flat"},
    statistics={None: STATISTICS["none"]},
)
PREACT_RESNET = Layout(
    name="preact-resnet",
    models=_RESNETS,
    renames={r"^fc\.": "linear.", r"\.downsample\.": ".shortcut.0.", r"^layer4\.norm\.": "bn."},
    arguments={"preact": True},
)
BARE_PREACT_RESNET = replace(
    PREACT_RESNET,
    name="preact-resnet-no-final-norm",
    arguments={"preact": True, "final_norm": False},
    question=(
        "raw_shortcut",
        "the tensors do not say what this network's shortcuts read; add --model-kwargs raw_shortcut=False for LAS, "
        "or raw_shortcut=True for RobustBench's Wong2020Fast and Andriushchenko2020Understanding",
    ),
)
IMAGENET_RESNET = Layout(
    name="imagenet-resnet",
    models=_RESNETS_224,
    statistics={1000: STATISTICS["imagenet"]},
    preprocessing={"input_size": (3, 224, 224), "crop_pct": 224 / 256, "interpolation": "bilinear"},
)


def detect_layout(tensors: Mapping[str, Tensor]) -> Layout:
    """Each test looks at many tensors, so that a missing one is reported as missing and not as another layout."""

    def has(pattern: str) -> bool:
        return any(re.search(pattern, name) for name in tensors)

    if has(r"\.fpcm\."):
        raise InputError(
            "these are timm_freq's own weights, which need no import; "
            "use the run's export folder, or `timm-freq train --initial-checkpoint`"
        )
    if has(r"^block\d\.layer\."):
        return FPCM_WRN if has(r"^attn\d\.") else WRN
    if has(r"^layer\.\d\.block\."):
        return GOWAL_WRN
    if has(r"^linear\.|\.shortcut\."):
        if has(r"\.conv3\."):
            raise InputError("this is a 32-px ResNet with bottleneck blocks, and no timm_freq model has that shape")
        if has(r"^bn1\.|\.shortcut\.1\."):
            return FPCM_RESNET if has(r"^attn\d\.") else RESNET
        return PREACT_RESNET if has(r"^bn\.") else BARE_PREACT_RESNET
    if "conv1.weight" in tensors and tensors["conv1.weight"].shape[2:] != (7, 7):
        raise InputError("this network has torchvision's names but not its 7x7 stem; timm_freq knows no such layout")
    return IMAGENET_RESNET
