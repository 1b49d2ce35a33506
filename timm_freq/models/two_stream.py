"""The global stream alone, and beside a CNN (arXiv 2306.08336)."""

import math
from collections.abc import Callable
from typing import Any

import timm
import torch
import torch.nn.functional as F
from timm.layers import ClassifierHead, get_device_dtype
from timm.models._features import FeatureDictNet, FeatureGetterNet, feature_take_indices
from torch import Tensor, nn

from timm_freq.errors import InputError
from timm_freq.layers import GAS

GRID = 4  # The heads see the global map as GRID x GRID cells: one average would lose the layout that it is for.


def _cells(features: Tensor, grid: int) -> Tensor:
    """(B, C, H, W) to (B, C grid^2, 1, 1)."""
    return F.adaptive_avg_pool2d(features, grid).flatten(1)[:, :, None, None]


def _resized(features: Tensor, size: list[int]) -> Tensor:
    return F.interpolate(features, size, mode="bilinear")


class _StreamNet(nn.Module):
    """timm's model interface, over the `levels` that a subclass computes."""

    feature_info: list[dict[str, Any]]

    def __init__(self, num_classes: int, in_chans: int, drop_rate: float, **placement: Any) -> None:
        super().__init__()
        self.num_classes, self.in_chans, self.drop_rate = num_classes, in_chans, drop_rate
        self.grid = GRID
        self.gas = GAS(in_chans, **placement)

    def get_classifier(self) -> nn.Module:
        classifier: nn.Module = self.head.fc
        return classifier

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        pool_type = self.head.global_pool.pool_type if global_pool is None else global_pool
        width = self._head_width(pool_type)
        self.num_classes = num_classes
        self.head: ClassifierHead = ClassifierHead(
            width, num_classes, pool_type, self.drop_rate, **get_device_dtype(self)
        )
        self.head.train(self.training)
        self.head_hidden_size: int = width * self.head.global_pool.feat_mult()

    def forward_intermediates(
        self,
        x: Tensor,
        indices: int | list[int] | None = None,
        norm: bool = False,
        stop_early: bool = False,
        output_fmt: str = "NCHW",
        intermediates_only: bool = False,
    ) -> list[Tensor] | tuple[Tensor, list[Tensor]]:
        """The feature levels. The global stream's maps are resized to the strides in `feature_info`."""
        if output_fmt != "NCHW":
            raise InputError(f"output_fmt must be 'NCHW'; got {output_fmt!r}")
        taken, _ = feature_take_indices(len(self.feature_info), indices)
        features, levels = self._features_and_levels(x, sorted(taken))
        return levels if intermediates_only else (features, levels)

    def prune_intermediate_layers(
        self, indices: int | list[int] = 1, prune_norm: bool = False, prune_head: bool = True
    ) -> list[int]:
        """Remove the layers that the given feature levels do not need."""
        taken: list[int]
        taken, last = feature_take_indices(len(self.feature_info), indices)
        shortened = last < len(self.feature_info) - 1
        if shortened:
            self._end_at(last)
            self.num_features: int = self.feature_info[last]["num_chs"]
        if prune_head or shortened:
            self.reset_classifier(0, "")
        return taken

    def _head_width(self, pool_type: str) -> int:
        return self.num_features

    def _features_and_levels(self, x: Tensor, taken: list[int]) -> tuple[Tensor, list[Tensor]]:
        raise NotImplementedError

    def _end_at(self, level: int) -> None:
        raise NotImplementedError


class GASNet(_StreamNet):
    """`GAS` and a linear head. The map is (B, 128, 8, 8) for any input size."""

    def __init__(
        self,
        num_classes: int = 101,
        in_chans: int = 3,
        global_pool: str = "avg",
        drop_rate: float = 0.0,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(num_classes, in_chans, drop_rate, device=device, dtype=dtype)
        self.num_features = self.gas.num_features
        self.feature_info = [
            {"num_chs": self.gas.conv1.out_channels, "reduction": 8, "module": "gas.conv1"},
            {"num_chs": self.num_features, "reduction": 16, "module": "gas.conv2"},
            {"num_chs": self.num_features, "reduction": 32, "module": "gas.norm"},
        ]
        self._end_stride = 0  # The stride of the level that pruning has made the last, if any.
        self.reset_classifier(num_classes, global_pool)

    def group_matcher(self, coarse: bool = False) -> dict[str, Any]:
        return {"stem": r"^gas\.conv1", "blocks": [(r"^gas\.(?:conv2|norm)", None)]}

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        assert not enable, "gradient checkpointing not supported"  # As timm's models say it.

    def reset_classifier(self, num_classes: int, global_pool: str | None = None) -> None:
        super().reset_classifier(num_classes, global_pool)
        self._pooled = bool(self.head.global_pool.pool_type)

    def _head_width(self, pool_type: str) -> int:
        return self.num_features * (self.grid**2 if pool_type else 1)

    def _features_and_levels(self, x: Tensor, taken: list[int]) -> tuple[Tensor, list[Tensor]]:
        levels = self.gas.levels(x)
        return levels[-1], [self._at_stride(levels[i], x, self.feature_info[i]["reduction"]) for i in taken]

    def _end_at(self, level: int) -> None:
        for name in ("conv2", "pool", "act", "norm")[level:]:
            setattr(self.gas, name, nn.Identity())
        self._end_stride = self.feature_info[level]["reduction"]

    def _at_stride(self, features: Tensor, x: Tensor, stride: int) -> Tensor:
        return _resized(features, [math.ceil(x.shape[2] / stride), math.ceil(x.shape[3] / stride)])

    def forward_features(self, x: Tensor) -> Tensor:
        features: Tensor = self.gas(x)
        return self._at_stride(features, x, self._end_stride) if self._end_stride else features

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        output: Tensor = self.head(_cells(x, self.grid) if self._pooled else x, pre_logits=pre_logits)
        return output

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))


class GLP(_StreamNet):
    """Global-Local Processing: `GAS` beside any timm CNN, under one linear head.

    `forward_features` gives the CNN's last map, followed by the global stream's cells as channels that are constant
    over it. Each feature level is the CNN's, followed by the global map at that size.

    Args:
        backbone: The CNN's name in timm.
        backbone_args: Its constructor's arguments.
        create_backbone: Stands in for `timm.create_model`, to load the CNN's weights.
    """

    def __init__(
        self,
        backbone: str = "resnet18",
        backbone_args: dict[str, Any] | None = None,
        num_classes: int = 101,
        in_chans: int = 3,
        global_pool: str = "avg",
        drop_rate: float = 0.0,
        drop_path_rate: float | None = None,
        create_backbone: Callable[..., Any] = timm.create_model,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        placement: dict[str, Any] = {"device": device, "dtype": dtype}
        super().__init__(num_classes, in_chans, drop_rate, **placement)
        arguments = {"in_chans": in_chans, "drop_path_rate": drop_path_rate, **placement, **(backbone_args or {})}
        self.local = create_backbone(backbone, features_only=True, **arguments)
        if getattr(self.local, "output_fmt", "NCHW") != "NCHW":
            raise InputError(f"the local stream must be a CNN with channels-first maps, and {backbone} is not")
        levels = self.local.feature_info.get_dicts(["num_chs", "reduction", "module"])
        self.feature_info = [
            level | {"num_chs": level["num_chs"] + self.gas.num_features, "module": f"local.{level['module']}"}
            for level in levels
        ]
        self.num_features = levels[-1]["num_chs"] + self.gas.num_features * self.grid**2
        self._last, self._shortened = len(levels) - 1, False
        self.reset_classifier(num_classes, global_pool)

    def group_matcher(self, coarse: bool = False) -> Callable[[str], float]:
        """The CNN's parts in order. The global stream, which is as new as the head, is in the head's group."""
        parts = {f"local.{name}": index for index, (name, _) in enumerate(self.local.named_children())}
        return lambda name: parts.get(".".join(name.split(".")[:2]), math.inf)

    def set_grad_checkpointing(self, enable: bool = True) -> None:
        network: Any = self.local.model if isinstance(self.local, FeatureGetterNet) else self.local
        network.set_grad_checkpointing(enable)

    def _features_and_levels(self, x: Tensor, taken: list[int]) -> tuple[Tensor, list[Tensor]]:
        local, stream = self.local(x), self.gas(x)
        return self._joined(local[self._last], stream), [self._level(local[index], stream) for index in taken]

    def _end_at(self, level: int) -> None:
        self._last, self._shortened = level, True
        if isinstance(self.local, FeatureDictNet):  # timm's other extractors have no way to be cut.
            self.local.return_layers = dict(list(self.local.return_layers.items())[: level + 1])
            while list(self.local)[-1] not in self.local.return_layers:
                del self.local[list(self.local)[-1]]

    def _level(self, local: Tensor, stream: Tensor) -> Tensor:
        return torch.cat([local, _resized(stream, [local.shape[2], local.shape[3]])], 1)

    def _joined(self, local: Tensor, stream: Tensor) -> Tensor:
        if self._shortened:
            return self._level(local, stream)
        return torch.cat([local, _cells(stream, self.grid).expand(-1, -1, local.shape[2], local.shape[3])], 1)

    def forward_features(self, x: Tensor) -> Tensor:
        return self._joined(self.local(x)[self._last], self.gas(x))

    def forward_head(self, x: Tensor, pre_logits: bool = False) -> Tensor:
        output: Tensor = self.head(x, pre_logits=pre_logits)
        return output

    def forward(self, x: Tensor) -> Tensor:
        return self.forward_head(self.forward_features(x))
