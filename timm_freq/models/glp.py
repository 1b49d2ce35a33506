"""The entry points of `gas_net` and the GLP models."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from timm.data import resolve_input_data_config
from timm.models import (
    PretrainedCfg,
    generate_default_cfgs,
    register_model,
    split_model_name_tag,
)
from timm.models._input import update_model_args
from torch import nn

from timm_freq import weights
from timm_freq.layers import set_statistics
from timm_freq.models.builder import backbone_cfg, build_strictly, create_backbone, has_own_weights, requested_cfg
from timm_freq.models.two_stream import GLP, GASNet

logger = logging.getLogger(__name__)

DEFAULT_BACKBONE = "resnet18.tv_in1k"
BACKBONES = {"glp_resnet18": DEFAULT_BACKBONE, "glp_inception_v3": "inception_v3.tv_in1k"}
_CALTECH = "caltech101_not_robust"
_SHARED = {"num_classes": 101, "classifier": "head.fc", "paper_ids": "arXiv:2306.08336"}


def _gas_cfg(**overrides: Any) -> dict[str, Any]:
    # The stream sees 64 px whatever it is given, so a larger default would only cost time.
    pixels = {"input_size": (3, 96, 96), "crop_pct": 1.0, "mean": (0.5, 0.5, 0.5), "std": (0.5, 0.5, 0.5)}
    return {**_SHARED, **pixels, "pool_size": (8, 8), "first_conv": "gas.conv1", "license": "apache-2.0", **overrides}


def _glp_cfg(backbone: str) -> dict[str, Any]:
    """The backbone's preprocessing and licence, without its weights or classes."""
    cfg = backbone_cfg(backbone)
    kept = ("input_size", "min_input_size", "pool_size", "crop_pct", "crop_mode", "interpolation", "mean", "std")
    stems = [cfg.first_conv] if isinstance(cfg.first_conv, str) else cfg.first_conv or []
    first_conv = (*(f"local.{name}" for name in stems), "gas.conv1")
    return {**{key: getattr(cfg, key) for key in kept}, **_SHARED, "first_conv": first_conv, "license": cfg.license}


def _caltech_cfg(name: str) -> dict[str, Any]:
    description = f"timm's {BACKBONES[name]}, frozen, with a global stream and a head for Caltech101."
    return _glp_cfg(BACKBONES[name]) | weights.cfg_fields(f"{name}.{_CALTECH}") | {"description": description}


default_cfgs = generate_default_cfgs(
    {
        f"gas_net.{_CALTECH}": _gas_cfg(
            description="The global stream alone, for Caltech101.",
            **weights.cfg_fields(f"gas_net.{_CALTECH}"),
        ),
        "gas_net.shapes": _gas_cfg(
            description="Circle or square, by the global shape.",
            **weights.cfg_fields("gas_net.shapes"),
        ),
        f"glp_resnet18.{_CALTECH}": _caltech_cfg("glp_resnet18"),
        # On smaller images the unpadded convolutions leave maps far below their nominal strides.
        f"glp_inception_v3.{_CALTECH}": _caltech_cfg("glp_inception_v3") | {"min_input_size": (3, 139, 139)},
        "glp_net.untrained": _glp_cfg(DEFAULT_BACKBONE),
    }
)


def _build(constructor: Callable[..., nn.Module], name: str, pretrained: bool, kwargs: dict[str, Any]) -> nn.Module:
    cfg = requested_cfg(name, kwargs)
    # The default feature wrapper would drop a second stream.
    model = build_strictly(constructor, name, pretrained, cfg, {"feature_cls": "getter"}, kwargs)
    data_config = resolve_input_data_config(model)
    set_statistics(model, data_config["mean"], data_config["std"])
    return model


@register_model
def gas_net(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """The global stream alone, for images of any size."""
    return _build(GASNet, "gas_net", pretrained, kwargs)


@register_model
def glp_resnet18(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """The global stream beside ResNet-18."""
    return _build(partial(GLP, "resnet18"), "glp_resnet18", pretrained, kwargs)


@register_model
def glp_inception_v3(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """The global stream beside Inception-v3."""
    return _build(partial(GLP, "inception_v3"), "glp_inception_v3", pretrained, kwargs)


@register_model
def glp_net(pretrained: bool = False, backbone: str = DEFAULT_BACKBONE, **kwargs: Any) -> nn.Module:
    """The global stream beside any timm CNN. `pretrained` loads the CNN's weights, and no others."""
    if not isinstance(kwargs.get("pretrained_cfg"), dict | PretrainedCfg):
        kwargs["pretrained_cfg"] = PretrainedCfg(**_glp_cfg(backbone), architecture="glp_net", tag="untrained")
    whole = has_own_weights(requested_cfg("glp_net", kwargs))
    create = partial(create_backbone, pretrained=pretrained and not whole, cache_dir=kwargs.get("cache_dir"))
    model = _build(partial(GLP, backbone, create_backbone=create), "glp_net", pretrained and whole, kwargs)
    if pretrained and not whole:
        logger.warning("glp_net has the weights of %s; its global stream and its head are untrained", backbone)
    update_model_args(model, backbone=split_model_name_tag(backbone)[0])
    return model
