"""The FPCM paper's ResNet for 32-px images."""

from typing import Any

from timm.models import generate_default_cfgs, register_model
from timm.models.resnet import BasicBlock, ResNet
from torch import nn

from timm_freq import weights
from timm_freq.layers import FPCM
from timm_freq.models.builder import FPCM_DEFAULTS, build, cifar_cfg, stage_groups


class FPCMResNet(ResNet):
    """timm's ResNet with a 3x3 stride-1 stem, no max-pool, and an FPCM after each stage.

    `alpha`, `beta`, `gate` and `spectrum` go to each `FPCM`, and `fpcm=False` leaves the layers out.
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
        zero_init_last: bool = False,
        **kwargs: Any,
    ) -> None:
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
        taps[0]["reduction"] = 1
        for stage in taps[1:]:
            stage["reduction"] //= 4
            if fpcm:
                layer = FPCM(stage["num_chs"], alpha, beta, gate, spectrum, **placement)
                self.get_submodule(stage["module"]).add_module("fpcm", layer)

    def group_matcher(self, coarse: bool = False) -> dict[str, Any]:
        return stage_groups(r"^conv1|^bn1", coarse)


default_cfgs = generate_default_cfgs(
    {
        "fpcm_resnet18.nfgsm_c10": cifar_cfg(pool_size=(4, 4), **weights.cfg_fields("fpcm_resnet18.nfgsm_c10")),
    }
)


@register_model
def fpcm_resnet18(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """ResNet-18 for 32-px images, with ReLU and depthwise gates."""
    shape = {"layers": (2, 2, 2, 2), "channels": (64, 128, 256, 512)}
    model_args = {**FPCM_DEFAULTS, "gate": "depthwise", "act_layer": "relu", **shape}
    return build(FPCMResNet, "fpcm_resnet18", pretrained, **(model_args | kwargs))
