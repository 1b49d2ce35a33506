"""Pre-activation wide residual networks for 32-px images (Zagoruyko and Komodakis, 2016), with FPCM."""

from typing import Any

import torch
import torch.nn.functional as F
from timm.layers import (
    Conv2dSame,
    DropPath,
    calculate_drop_path_rates,
    create_classifier,
    get_act_layer,
    get_device_dtype,
)
from timm.models import checkpoint_seq, generate_default_cfgs, register_model
from timm.models._features import feature_take_indices
from torch import Tensor, nn

from timm_freq.errors import InputError
from timm_freq.layers import FPCM
from timm_freq.models.builder import FPCM_DEFAULTS, build, cifar_cfg, stage_groups

_STAGES = ("layer1", "layer2", "layer3")


class WideBlock(nn.Module):
    """Norm, activation and 3x3 convolution, twice.

    A shortcut that changes the shape reads the activated input, or with `raw_shortcut` the input itself.
    `pad_type="same"` pads a strided convolution as TensorFlow does: an even map only at its right and bottom.
    """

    def __init__(
        self,
        in_chs: int,
        out_chs: int,
        stride: int,
        act_layer: type[nn.Module],
        drop_path: float,
        pad_type: str = "",
        raw_shortcut: bool = False,
        **placement: Any,
    ) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(in_chs, **placement)
        self.act1 = act_layer(inplace=True)
        conv_layer = Conv2dSame if pad_type == "same" and stride > 1 else nn.Conv2d
        self.conv1 = conv_layer(in_chs, out_chs, 3, stride, 1, bias=False, **placement)
        self.bn2 = nn.BatchNorm2d(out_chs, **placement)
        self.act2 = act_layer(inplace=True)
        self.conv2 = nn.Conv2d(out_chs, out_chs, 3, 1, 1, bias=False, **placement)
        self.drop_path = DropPath(drop_path) if drop_path else nn.Identity()
        reshapes = in_chs != out_chs or stride != 1
        self.downsample = nn.Conv2d(in_chs, out_chs, 1, stride, bias=False, **placement) if reshapes else None
        self.raw_shortcut = raw_shortcut

    def forward(self, x: Tensor) -> Tensor:
        activated = self.act1(self.bn1(x))
        if self.downsample is not None:
            x = self.downsample(x if self.raw_shortcut else activated)
        residual: Tensor = self.drop_path(self.conv2(self.act2(self.bn2(self.conv1(activated)))))
        return x + residual


class FPCMWideResNet(nn.Module):
    """WRN-`depth`-`width`, with an FPCM after each of the three stages.

    `alpha`, `beta`, `gate`, `spectrum`, `boundary` and `identity_init` go to each `FPCM`, and `fpcm=False` leaves the
    layers out. `pad_type="same"` with `act_layer="silu"` gives the network of Gowal et al. (2020).
    """

    def __init__(
        self,
        depth: int = 28,
        width: int = 10,
        fpcm: bool = True,
        alpha: float | None = None,
        beta: float = 1 / 8,
        gate: str = "dense",
        spectrum: str = "2d",
        boundary: str = "wrap",
        identity_init: bool = False,
        act_layer: str | type[nn.Module] = "relu",
        pad_type: str = "",
        num_classes: int = 10,
        in_chans: int = 3,
        global_pool: str = "avg",
        drop_rate: float = 0.0,
        drop_path_rate: float = 0.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if depth < 10 or (depth - 4) % 6:
            raise InputError(f"a WRN's depth is 6n + 4, such as 28, 34 or 70; got {depth}")
        if pad_type not in ("", "same"):
            raise InputError(f"pad_type must be '' (symmetric) or 'same' (TensorFlow's); got {pad_type!r}")
        placement: dict[str, Any] = {"device": device, "dtype": dtype}
        activation = get_act_layer(act_layer)
        self.num_classes = num_classes
        self.in_chans = in_chans
        self.drop_rate = drop_rate
        self.grad_checkpointing = False

        channels = 16
        self.conv1 = nn.Conv2d(in_chans, channels, 3, padding=1, bias=False, **placement)
        taps: list[dict[str, Any]] = [{"num_chs": channels, "reduction": 1, "module": "conv1"}]
        drop_paths: Any = calculate_drop_path_rates(drop_path_rate, [(depth - 4) // 6] * 3, stagewise=True)
        stages = [nn.Sequential() for _ in _STAGES]
        for index, stage in enumerate(stages):
            stage_channels = 16 * width * 2**index
            for position, drop_path in enumerate(drop_paths[index]):
                stride = 2 if index > 0 and position == 0 else 1
                stage.append(WideBlock(channels, stage_channels, stride, activation, drop_path, pad_type, **placement))
                channels = stage_channels
            taps.append({"num_chs": channels, "reduction": 2**index, "module": _STAGES[index]})
        self.layer1, self.layer2, self.layer3 = stages
        self.feature_info = taps
        self.norm = nn.BatchNorm2d(channels, **placement)
        self.act = activation(inplace=True)
        self.num_features = channels
        self.global_pool, self.fc = create_classifier(channels, num_classes, pool_type=global_pool, **placement)
        self.head_hidden_size = channels * self.global_pool.feat_mult()

        for module in self.modules():
            if isinstance(module, nn.Conv2d):
                nn.init.kaiming_normal_(module.weight, mode="fan_out", nonlinearity="relu")
        if fpcm:  # Added last, so that the gates keep their own initialisation.
            for stage, info in zip(stages, taps[1:], strict=True):
                layer = FPCM(info["num_chs"], alpha, beta, gate, spectrum, boundary, identity_init, **placement)
                stage.add_module("fpcm", layer)

    def group_matcher(self, coarse: bool = False) -> dict[str, Any]:
        return stage_groups(r"^conv1", coarse)

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        self.grad_checkpointing = enable

    def get_classifier(self) -> nn.Module:
        classifier: nn.Module = self.fc
        return classifier

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        self.num_classes = num_classes
        pool_type = self.global_pool.pool_type if global_pool is None else global_pool
        head = create_classifier(self.num_features, num_classes, pool_type=pool_type, **get_device_dtype(self))
        self.global_pool, self.fc = (module.train(self.training) for module in head)
        self.head_hidden_size = self.num_features * self.global_pool.feat_mult()

    def forward_intermediates(
        self,
        x: Tensor,
        indices: int | list[int] | None = None,
        norm: bool = False,
        stop_early: bool = False,
        output_fmt: str = "NCHW",
        intermediates_only: bool = False,
    ) -> list[Tensor] | tuple[Tensor, list[Tensor]]:
        """The stem's and the stages' outputs. `norm` passes the last stage's through the final norm and activation."""
        if output_fmt != "NCHW":
            raise InputError(f"output_fmt must be 'NCHW'; got {output_fmt!r}")
        taken, last = feature_take_indices(len(self.feature_info), indices)
        levels = [self.conv1(x)]
        for name in _STAGES[:last] if stop_early else _STAGES:
            stage = self.get_submodule(name)
            levels.append(checkpoint_seq(stage, levels[-1]) if self.grad_checkpointing else stage(levels[-1]))
        x = levels[-1]
        if len(levels) == len(self.feature_info):
            x = self.act(self.norm(x))
            if norm:
                levels[-1] = x
        intermediates = [level for index, level in enumerate(levels) if index in taken]
        return intermediates if intermediates_only else (x, intermediates)

    def prune_intermediate_layers(
        self, indices: int | list[int] = 1, prune_norm: bool = False, prune_head: bool = True
    ) -> list[int]:
        """Remove the layers that the given feature levels do not need."""
        taken: list[int]
        taken, last = feature_take_indices(len(self.feature_info), indices)
        for name in _STAGES[last:]:
            setattr(self, name, nn.Sequential())
        shortened = last < len(_STAGES)
        self.num_features = self.feature_info[last]["num_chs"]
        if prune_norm or shortened:
            self.add_module("norm", nn.Identity())
            self.add_module("act", nn.Identity())
        if prune_head or shortened:
            self.reset_classifier(0, "")
        return taken

    def forward_features(self, x: Tensor) -> Tensor:
        x = self.conv1(x)
        if self.grad_checkpointing and not torch.jit.is_scripting():
            x = checkpoint_seq([self.layer1, self.layer2, self.layer3], x, flatten=True)
        else:
            x = self.layer3(self.layer2(self.layer1(x)))
        x = self.act(self.norm(x))
        return x

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        x = F.dropout(self.global_pool(x), float(self.drop_rate), self.training)
        return x if pre_logits else self.fc(x)

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


default_cfgs = generate_default_cfgs(
    {f"{name}.untrained": cifar_cfg(pool_size=(8, 8)) for name in ("fpcm_wrn28_10", "fpcm_wrn34_10", "fpcm_wrn70_16")}
)


def _create(depth: int, width: int, pretrained: bool, kwargs: dict[str, Any]) -> nn.Module:
    model_args = {**FPCM_DEFAULTS, "gate": "dense", "act_layer": "relu", "depth": depth, "width": width}
    return build(FPCMWideResNet, f"fpcm_wrn{depth}_{width}", pretrained, **(model_args | kwargs))


@register_model
def fpcm_wrn28_10(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """WRN-28-10 for 32-px images, with ReLU and dense gates."""
    return _create(28, 10, pretrained, kwargs)


@register_model
def fpcm_wrn34_10(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """WRN-34-10 for 32-px images, with ReLU and dense gates."""
    return _create(34, 10, pretrained, kwargs)


@register_model
def fpcm_wrn70_16(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """WRN-70-16 for 32-px images, with ReLU and dense gates."""
    return _create(70, 16, pretrained, kwargs)
