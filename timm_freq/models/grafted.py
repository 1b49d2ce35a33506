"""The entry points of grafted models."""

from dataclasses import replace
from typing import Any

from timm.models import (
    PretrainedCfg,
    generate_default_cfgs,
    register_model,
    split_model_name_tag,
)
from timm.models._input import update_model_args
from torch import nn

from timm_freq.errors import InputError
from timm_freq.models.builder import backbone_cfg, build_strictly, create_backbone, has_own_weights, requested_cfg
from timm_freq.models.graft import GRAFT, insert_layers, resolve_fpcm_args

DEFAULT_BACKBONE = "resnet18"
_IMAGENET_TAG = "a1_in1k"


def _imagenet_cfg(backbone: str) -> dict[str, Any]:
    source = f"{backbone}.{_IMAGENET_TAG}"
    description = f"timm's {source} with identity-initialised FPCM. These weights are not robust."
    cfg = replace(backbone_cfg(source), architecture=None, tag=None, url=None, description=description)
    return dict(cfg.to_dict())


def _graft_cfg(backbone: str) -> PretrainedCfg:
    """The backbone's preprocessing and classes. Its weights are not the entry point's, which has none of its own."""
    return replace(backbone_cfg(backbone), architecture=GRAFT, tag="untrained", hf_hub_id=None, url=None)


default_cfgs = generate_default_cfgs(
    {
        f"fpcm_resnet18_224.{_IMAGENET_TAG}_not_robust": _imagenet_cfg("resnet18"),
        f"fpcm_resnet50_224.{_IMAGENET_TAG}_not_robust": _imagenet_cfg("resnet50"),
        f"{GRAFT}.untrained": _graft_cfg(DEFAULT_BACKBONE),
    }
)


def _create(
    name: str, backbone: str, pretrained: bool, fpcm_args: dict[str, Any] | None, kwargs: dict[str, Any]
) -> nn.Module:
    """Weights come whole from a folder or file of a grafted model, or else from the backbone. None adds no layers."""
    cfg = requested_cfg(name, kwargs)
    own_weights = has_own_weights(cfg)
    # Hooks find the feature levels of any backbone.
    feature_cfg: dict[str, Any] = (
        {"feature_cls": "hook", "no_rewrite": True} if name == GRAFT else {"feature_cls": "list"}
    )

    def construct(**arguments: Any) -> nn.Module:
        from_backbone = pretrained and not own_weights
        model = create_backbone(backbone, pretrained=from_backbone, cache_dir=kwargs.get("cache_dir"), **arguments)
        if fpcm_args is not None:
            insert_layers(model, fpcm_args)
        return model

    return build_strictly(construct, name, pretrained and own_weights, cfg, feature_cfg, kwargs)


@register_model
def fpcm_graft(
    pretrained: bool = False, backbone: str = DEFAULT_BACKBONE, fpcm_args: dict[str, Any] | None = None, **kwargs: Any
) -> nn.Module:
    """Any timm CNN with `add_fpcm` applied. Other keywords go to the backbone."""
    fpcm_args = resolve_fpcm_args(fpcm_args or {})
    if not isinstance(kwargs.get("pretrained_cfg"), dict | PretrainedCfg):
        kwargs["pretrained_cfg"] = _graft_cfg(backbone)
    model = _create(GRAFT, backbone, pretrained, fpcm_args, kwargs)
    update_model_args(model, backbone=split_model_name_tag(backbone)[0], fpcm_args=fpcm_args)
    return model


def _create_224(backbone: str, pretrained: bool, kwargs: dict[str, Any]) -> nn.Module:
    fpcm, fpcm_args = kwargs.pop("fpcm", True), resolve_fpcm_args(kwargs.pop("fpcm_args", {}))
    if not isinstance(fpcm, bool):
        raise InputError(f"fpcm must be True or False; got {fpcm!r}")
    source = f"{backbone}.{_IMAGENET_TAG}"
    model = _create(f"fpcm_{backbone}_224", source, pretrained, fpcm_args if fpcm else None, kwargs)
    update_model_args(model, fpcm=fpcm, **({"fpcm_args": fpcm_args} if fpcm else {}))
    return model


@register_model
def fpcm_resnet18_224(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """timm's ResNet-18, grafted. Its ImageNet weights are a start for fine-tuning, and are not robust."""
    return _create_224("resnet18", pretrained, kwargs)


@register_model
def fpcm_resnet50_224(pretrained: bool = False, **kwargs: Any) -> nn.Module:
    """timm's ResNet-50, grafted. Its ImageNet weights are a start for fine-tuning, and are not robust."""
    return _create_224("resnet50", pretrained, kwargs)
