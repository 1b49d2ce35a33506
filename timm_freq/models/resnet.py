"""The FPCM paper's ResNet for 32-px images."""

from typing import Any

from timm.models import generate_default_cfgs, register_model
from timm.models.resnet import BasicBlock, ResNet
from torch import nn

from timm_freq import weights
from timm_freq.errors import InputError
from timm_freq.layers import FPCM
from timm_freq.models.builder import FPCM_DEFAULTS, build, cifar_cfg, stage_groups
from timm_freq.models.wide_resnet import WideBlock


class FPCMResNet(ResNet):
    """timm's ResNet with a 3x3 stride-1 stem, no max-pool, and an FPCM after each stage.

    `alpha`, `beta`, `gate`, `spectrum`, `boundary` and `identity_init` go to each `FPCM`, and `fpcm=False` leaves the
    layers out. `preact` gives the pre-activation ResNet (He et al., 2016), whose published forms differ in whether a
    norm and an activation end the last stage (`final_norm`), and in what a shortcut reads (`raw_shortcut`).
    Other keywords are those of `timm.models.ResNet`.
    """

    def __init__(
        self,
        layers: tuple[int, ...] = (2, 2, 2, 2),
        channels: tuple[int, ...] = (64, 128, 256, 512),
        fpcm: bool = True,
        alpha: float | None = None,
        beta: float = 1 / 8,
        gate: str = "depthwise",
        spectrum: str = "2d",
        boundary: str = "wrap",
        identity_init: bool = False,
        preact: bool = False,
        final_norm: bool = True,
        raw_shortcut: bool = False,
        zero_init_last: bool = False,
        **kwargs: Any,
    ) -> None:
        if not preact and (raw_shortcut or not final_norm):
            raise InputError("final_norm and raw_shortcut describe a pre-activation ResNet, so they need preact=True")
        if not isinstance(raw_shortcut, bool):
            raise InputError(f"raw_shortcut must be True or False; got {raw_shortcut!r}")
        # Only timm's deep stem lets the width be chosen. Its convolutions are replaced just below.
        super().__init__(
            BasicBlock,  # type: ignore[arg-type]  # timm annotates the class as an instance.
            layers,
            channels=channels,
            stem_type="deep",
            stem_width=channels[0] // 2,
            zero_init_last=zero_init_last,
            **kwargs,
        )
        placement: dict[str, Any] = {"device": kwargs.get("device"), "dtype": kwargs.get("dtype")}
        taps: list[dict[str, Any]] = self.feature_info
        self.add_module("conv1", nn.Conv2d(self.in_chans, taps[0]["num_chs"], 3, padding=1, bias=False, **placement))
        self.add_module("maxpool", nn.Identity())
        if preact:
            self._preactivate(final_norm, raw_shortcut, placement)
        taps[0]["reduction"] = 1
        for stage in taps[1:]:
            stage["reduction"] //= 4
            if fpcm:
                layer = FPCM(stage["num_chs"], alpha, beta, gate, spectrum, boundary, identity_init, **placement)
                self.get_submodule(stage["module"]).add_module("fpcm", layer)

    def _preactivate(self, final_norm: bool, raw_shortcut: bool, placement: dict[str, Any]) -> None:
        activation = type(self.act1)
        self.add_module("bn1", nn.Identity())
        self.add_module("act1", nn.Identity())
        stages: list[Any] = [self.get_submodule(str(tap["module"])) for tap in self.feature_info[1:]]
        for stage in stages:
            for index, block in enumerate(stage):
                shape = block.conv1.in_channels, block.conv2.out_channels, block.stride
                drop_path = block.drop_path.drop_prob if block.drop_path else 0.0
                stage[index] = WideBlock(*shape, activation, drop_path, raw_shortcut=raw_shortcut, **placement)
        if final_norm:
            stages[-1].add_module("norm", nn.BatchNorm2d(self.num_features, **placement))
            stages[-1].add_module("act", activation())  # Checkpointing needs its input again.

    def group_matcher(self, coarse: bool = False) -> dict[str, Any]:
        groups = stage_groups(r"^conv1|^bn1", coarse)
        groups["blocks"].append((r"^layer\d+\.norm", (99999,)))  # A final norm joins the last block.
        return groups


_RELEASED = weights.cfg_fields("fpcm_resnet18.nfgsm_trades_c10")
default_cfgs = generate_default_cfgs(
    {
        "fpcm_resnet18.nfgsm_trades_c10": cifar_cfg(pool_size=(4, 4), **_RELEASED),
        # Retired. It stays registered so that runs which started from it resume.
        "fpcm_resnet18.nfgsm_c10": cifar_cfg(pool_size=(4, 4), label_names=_RELEASED["label_names"]),
    }
)


@register_model
def fpcm_resnet18(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet-18 for 32-px images, with ReLU and depthwise gates."""
    shape = {"layers": (2, 2, 2, 2), "channels": (64, 128, 256, 512)}
    model_args = {**FPCM_DEFAULTS, "gate": "depthwise", "act_layer": "relu", **shape}
    return build(FPCMResNet, "fpcm_resnet18", pretrained, **(model_args | kwargs))
