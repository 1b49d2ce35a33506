"""What the entry points share: the CIFAR configuration, and a build that loads weights whole or not at all."""

import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import timm
from safetensors import SafetensorError
from timm.models import PretrainedCfg, build_model_with_cfg, resolve_pretrained_cfg
from timm.models._hub import load_state_dict_from_hf
from timm.models._input import get_model_input_config, update_model_args
from torch import Tensor, nn

from timm_freq import weights
from timm_freq.errors import InputError
from timm_freq.models.downloads import downloading

FPCM_DEFAULTS = {"fpcm": True, "alpha": None, "beta": 1 / 8, "spectrum": "2d"}


def cifar_cfg(**overrides: Any) -> dict[str, Any]:
    return {
        "num_classes": 10,
        "input_size": (3, 32, 32),
        "crop_pct": 1.0,
        "interpolation": "bicubic",
        "mean": (0.4914, 0.4822, 0.4465),
        "std": (0.2471, 0.2435, 0.2616),
        "first_conv": "conv1",
        "classifier": "fc",
        "license": "apache-2.0",
        "paper_ids": "arXiv:2307.09763",
        **overrides,
    }


def backbone_cfg(backbone: str) -> PretrainedCfg:
    if not timm.is_model(backbone):
        raise InputError(f"backbone must be the name of a timm model; got {backbone!r}")
    return resolve_pretrained_cfg(backbone)


def create_backbone(backbone: str, *, pretrained: bool, cache_dir: str | None, **arguments: Any) -> nn.Module:
    """`timm.create_model`, where a failed download names the backbone's repository."""
    with downloading(backbone_cfg(backbone).hf_hub_id if pretrained else None, cache_dir):
        model: nn.Module = timm.create_model(backbone, pretrained, cache_dir=cache_dir, **arguments)
    return model


def requested_cfg(name: str, kwargs: dict[str, Any]) -> PretrainedCfg:
    """The configuration that an entry point's keywords ask for."""
    return resolve_pretrained_cfg(name, kwargs.get("pretrained_cfg"), kwargs.get("pretrained_cfg_overlay"))


def require_weights(name: str, cfg: PretrainedCfg, advice: str) -> None:
    if not (cfg.has_weights or cfg.state_dict):
        weights.refuse_retired(f"{name}.{cfg.tag}")
        raise InputError(f"{name} has no pretrained weights yet. {advice}, or pass pretrained=False for random ones")


def has_own_weights(cfg: PretrainedCfg) -> bool:
    """Whether `cfg` points at a whole model's folder or file, not at its backbone's weights."""
    return bool(cfg.source or cfg.file or cfg.state_dict or weights.folder_of(cfg.to_dict()))


def stage_groups(stem: str, coarse: bool) -> dict[str, Any]:
    """timm's parameter groups for stages named `layerN`. A stage's FPCM joins its last block."""
    with_previous = (99999,)
    blocks = (
        [(r"^layer(\d+)", None)] if coarse else [(r"^layer(\d+)\.(\d+)", None), (r"^layer(\d+)\.fpcm", with_previous)]
    )
    return {"stem": stem, "blocks": [*blocks, (r"^norm", with_previous)]}


def check_tensors(state_dict: Mapping[str, Tensor], model: nn.Module, *, adapted: tuple[str, ...] = ()) -> None:
    """Refuse weights that do not fit `model`. Modules named in `adapted` are about to be resized or replaced."""
    wanted = model.state_dict()
    prefixes = tuple(f"{name}." for name in adapted)
    faults = {
        "missing": [key for key in wanted if key not in state_dict],
        "unexpected": [key for key in state_dict if key not in wanted],
        "of the wrong shape": [
            key for key in wanted if key in state_dict and state_dict[key].shape != wanted[key].shape
        ],
    }
    found = []
    for fault, keys in faults.items():
        if keys := [key for key in keys if not key.startswith(prefixes)]:
            found.append(f"{len(keys)} {fault} ({', '.join(keys[:3])}{', ...' if len(keys) > 3 else ''})")
    if found:
        raise InputError(f"the weights do not fit this model; tensors: {'; '.join(found)}")


def build(model_class: type[nn.Module], name: str, pretrained: bool, **kwargs: Any) -> nn.Module:
    """Build a registered 32-px model."""
    if not isinstance(kwargs["fpcm"], bool):
        raise InputError(f"fpcm must be True or False; got {kwargs['fpcm']!r}")
    cfg = requested_cfg(name, kwargs)
    if pretrained:
        require_weights(
            name,
            cfg,
            f"Convert a checkpoint with `timm-freq import FILE --model {name} --output DIR`, "
            f"make them with `timm-freq train -c wrn_trades_awp_c10 --model {name} --data-dir DIR`",
        )
    return build_strictly(model_class, name, pretrained, cfg, {}, kwargs)


def build_strictly(
    constructor: Callable[..., nn.Module],
    name: str,
    pretrained: bool,
    cfg: PretrainedCfg,
    feature_cfg: dict[str, Any],
    kwargs: dict[str, Any],
) -> nn.Module:
    """timm's builder, refusing weights that do not fit. `features_only` gives every level unless told otherwise."""
    if pretrained and cfg.file:
        weights.verify(cfg.file)

    feature_cfg = {"feature_cls": "list", **feature_cfg}  # Never empty: timm would swap that for a dict of its own.

    def construct(**arguments: Any) -> nn.Module:
        network = constructor(**arguments)
        if kwargs.get("features_only") and "out_indices" not in kwargs:  # timm reads this once the model stands.
            feature_cfg["out_indices"] = tuple(range(len(network.feature_info)))  # type: ignore[arg-type]
        return network

    def checked(state_dict: dict[str, Tensor], model: nn.Module) -> dict[str, Tensor]:
        if cfg.file and weights.folder_of(cfg.to_dict()):
            state_dict = _backbone_tensors(Path(cfg.file).parent, kwargs.get("cache_dir")) | state_dict
        # timm stops checking keys once it adapts the head or builds a feature extractor.
        new_head = kwargs.get("features_only") or model.num_classes != cfg.num_classes
        new_stem = get_model_input_config(model)["input_size"][0] != cfg.input_size[0]
        adapted = (*_names(cfg.classifier if new_head else None), *_names(cfg.first_conv if new_stem else None))
        check_tensors(state_dict, model, adapted=adapted)
        return state_dict

    try:
        with downloading(None if cfg.file or cfg.state_dict else cfg.hf_hub_id, kwargs.get("cache_dir")):
            model: nn.Module = build_model_with_cfg(
                construct, name, pretrained, pretrained_filter_fn=checked, feature_cfg=feature_cfg, **kwargs
            )
    except SafetensorError as error:
        raise InputError(f"the weights in {cfg.file} are truncated or not a safetensors file ({error})") from None
    # Exports then name every argument, so they rebuild the same network whatever the defaults become.
    update_model_args(model, **kwargs)
    model.loaded_weights = pretrained  # type: ignore[assignment]  # The cfg tells of them either way.
    return model


def _backbone_tensors(folder: Path, cache_dir: str | None) -> dict[str, Tensor]:
    """The tensors, if any, that the released model in `folder` takes from its backbone's Hub repository."""
    if not (folder / "backbone.json").exists():
        return {}
    backbone = json.loads((folder / "backbone.json").read_bytes())
    with downloading(backbone["repo_id"], cache_dir):
        published = load_state_dict_from_hf(backbone["repo_id"], "model.safetensors", cache_dir=cache_dir)
    # The backbone's own classifiers are left behind.
    tensors = {key: tensor for key, tensor in published.items() if not key.startswith(("fc.", "AuxLogits."))}
    if weights.tensors_sha256(tensors) != backbone["tensors_sha256"]:
        raise InputError(f"{backbone['repo_id']} does not hold the weights that {folder.name} was trained on")
    return {f"local.{key}": tensor for key, tensor in tensors.items()}


def _names(modules: str | Sequence[str] | None) -> Sequence[str]:
    return [modules] if isinstance(modules, str) else modules or []
