"""Put an FPCM after each stage of any timm CNN.

The network's own tensors keep their names. Where a container will run it, a layer is an ordinary child, because
gradient checkpointing flattens containers and would skip their hooks. Only other modules get a hook.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from timm.models._input import get_model_input_config, update_model_args
from torch import Tensor, nn
from torch.utils.hooks import RemovableHandle

from timm_freq.adversarial import eval_mode
from timm_freq.errors import InputError
from timm_freq.layers import FPCM

GRAFT = "fpcm_graft"
GRAFT_DEFAULTS = {"beta": 1 / 8, "gate": "depthwise", "spectrum": "2d", "boundary": "reflect"}


def add_fpcm(model: nn.Module, **fpcm_args: Any) -> nn.Module:
    """Graft FPCM onto a classifier from `timm.create_model`, in place, and return it. Its outputs stay as they were.

    `beta`, `gate`, `spectrum` and `boundary` go to each layer. The model then exports as `fpcm_graft`.
    """
    cfg: dict[str, Any] = getattr(model, "pretrained_cfg", {})
    if "architecture" not in cfg or not hasattr(model, "forward_head"):
        raise InputError("add_fpcm takes a classifier from timm.create_model; put FPCM layers into others by hand")
    fpcm_args = resolve_fpcm_args(fpcm_args)
    insert_layers(model, fpcm_args)
    update_model_args(model, backbone=cfg["architecture"], fpcm_args=fpcm_args)
    for attribute in ("pretrained_cfg", "default_cfg"):
        setattr(model, attribute, cfg | {"architecture": GRAFT})
    return model


def resolve_fpcm_args(given: dict[str, Any]) -> dict[str, Any]:
    if unknown := given.keys() - GRAFT_DEFAULTS.keys():
        raise InputError(f"a graft takes {', '.join(GRAFT_DEFAULTS)}; got {', '.join(sorted(unknown))}")
    return GRAFT_DEFAULTS | ({"boundary": "wrap"} if given.get("spectrum") == "flat" else {}) | given


def insert_layers(model: nn.Module, fpcm_args: dict[str, Any]) -> None:
    """Add an identity-initialised layer after each of the last four stages, or refuse and change nothing."""
    cfg: Any = model.pretrained_cfg
    if any(isinstance(module, FPCM) for module in model.modules()):
        raise InputError(f"{cfg['architecture']} has FPCM layers already")
    stems = ("stem", str(cfg.get("first_conv")))
    stages = [info for info in list(getattr(model, "feature_info", []))[-4:] if info["module"] not in stems]
    slots = [
        next((slot for slot in _slots(model, info["module"]) if _ends(model, info, slot)), None) for info in stages
    ]
    if not slots or None in slots:
        raise InputError(
            f"cannot graft FPCM onto {cfg['architecture']}: it needs a CNN whose stages end in (B, C, H, W) maps, "
            "not a model of tokens"
        )
    weight = next(model.parameters())
    for slot, info in zip(slots, stages, strict=True):
        layer = FPCM(info["num_chs"], **fpcm_args, identity_init=True, device=weight.device, dtype=weight.dtype)
        assert slot is not None
        slot.fill(layer.train(model.training))


@dataclass
class _Slot:
    """A place in `parent`: after its child `after`, or else at its end, where a hook runs it if it is `hooked`."""

    parent: nn.Module
    after: str | None = None
    hooked: bool = False
    _hook: RemovableHandle | None = None

    @property
    def name(self) -> str:
        return "fpcm" if self.after is None else f"{self.after}_fpcm"

    def fill(self, layer: nn.Module) -> None:
        names = list(self.parent._modules)
        self.parent.add_module(self.name, layer)
        for name in names[names.index(self.after) + 1 :] if self.after else []:
            self.parent._modules[name] = self.parent._modules.pop(name)
        if self.hooked:
            self._hook = self.parent.register_forward_hook(_run_fpcm)

    def empty(self) -> None:
        del self.parent._modules[self.name]
        if self._hook:
            self._hook.remove()


def _run_fpcm(module: Any, _inputs: tuple[Tensor], output: Tensor) -> Tensor:
    result: Tensor = module.fpcm(output)
    return result


def _slots(model: nn.Module, path: str) -> Iterator[_Slot]:
    """Where a layer might run last in the stage at `path`: in the stage, in its last child and so on, or beside it."""
    stage = dict(model.named_modules()).get(path)
    if stage is None:
        return
    yield _Slot(stage)
    module = stage
    while children := list(module.children()):
        module = children[-1]
        if isinstance(module, nn.Sequential):
            yield _Slot(module)
    parent_path, _, name = path.rpartition(".")
    if isinstance(parent := model.get_submodule(parent_path), nn.Sequential):
        yield _Slot(parent, name)
    yield _Slot(stage, hooked=True)


class _Probe(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.outputs: list[Tensor] = []

    def forward(self, x: Tensor) -> Tensor:
        self.outputs.append(x.clone())
        return self.outputs[-1]


class _StageDone(Exception):
    """Ends a probing pass once it has reached the stage's end."""


def _ends(model: nn.Module, info: dict[str, Any], slot: _Slot) -> bool:
    """Whether a layer in `slot` would run once, on the stage's finished map. Only a pass can show it."""
    probe, weight = _Probe(), next(model.parameters())

    def check(_module: nn.Module, _inputs: Any, output: Tensor) -> None:
        # In-place residual additions keep a tensor's identity, but not its version.
        last = len(probe.outputs) == 1 and output is probe.outputs[0] and output._version == 0
        raise _StageDone(last and output.ndim == 4 and output.shape[1] == info["num_chs"])

    slot.fill(probe)
    hook = (probe if slot.after else model.get_submodule(info["module"])).register_forward_hook(check)
    try:
        with torch.inference_mode(False), torch.no_grad(), eval_mode(model):
            model(weight.new_zeros(1, *get_model_input_config(model)["input_size"]))
    except _StageDone as done:
        return bool(done.args[0]) and "NCHW" in str(getattr(model, "output_fmt", "NCHW"))
    except (AttributeError, TypeError):  # The parent calls its children with something other than one map.
        pass
    finally:
        hook.remove()
        slot.empty()
    return False
