"""Turn a checkpoint of another repository into a model folder that computes the same logits."""

import hashlib
import logging
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from torch import Tensor, nn

from timm_freq.adversarial import Norm, Threat
from timm_freq.errors import InputError
from timm_freq.files import new_folder
from timm_freq.hub.card import write_card
from timm_freq.models.checkpoint_file import read_network
from timm_freq.models.class_names import class_names
from timm_freq.models.folder import Imported, save_folder
from timm_freq.models.graft import resolve_fpcm_args
from timm_freq.models.input_statistics import choose_statistics, is_statistic, stated_statistics
from timm_freq.models.layouts import IMAGENET_RESNET, Layout, detect_layout
from timm_freq.models.loading import open_model

logger = logging.getLogger(__name__)

_SHOWN = 12  # Tensors named for each fault: a whole block's.
_OF_OTHER_WEIGHTS = ("license", "origin_url", "paper_ids", "paper_name")


def import_checkpoint(
    checkpoint: str | Path,
    model: str,
    output: str | Path,
    *,
    model_kwargs: Mapping[str, Any] | None = None,
    key: str | None = None,
    ignore: Sequence[str] = (),
    normalize: str | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    labels: str | Path | Sequence[str] | None = None,
    norm: Norm | None = None,
    eps: float | None = None,
) -> Path:
    """Write the model folder `output`, whole or not at all, and return its path.

    A network without FPCM gets layers that start as the identity. Whatever the file cannot tell raises `InputError`.

    Args:
        checkpoint: A PyTorch or safetensors file.
        model: The entry point that is to hold the weights.
        output: A folder that is absent or empty.
        model_kwargs: Constructor arguments, such as `width`. They override those of the layout.
        key: Which weights to take from a file that has several, such as "ema".
        ignore: Tensors or modules to leave out, by the names that errors give them.
        normalize: How the network's input was normalised: "none", "cifar10", "cifar100" or "imagenet".
        mean, std: The same as numbers, in [0, 1] pixel units.
        labels: "cifar10", "cifar100", "imagenet", a text file of class names, or the names.
        norm, eps: The threat that the weights were trained for. With `eps` alone it is Linf.
    """
    if norm is not None and eps is None:
        raise InputError("--norm needs --eps, the budget that the weights were trained for")
    threat = None if eps is None else Threat(norm=norm or "linf", eps=eps)
    stated = stated_statistics(normalize, mean, std)
    names = None if labels is None else class_names(labels)

    found = read_network(Path(checkpoint), key)
    tensors, beside = (_without(ignore, group) for group in (found.tensors, found.beside))
    layout = detect_layout(tensors)
    arguments = _arguments(layout, tensors, model, model_kwargs or {})
    # A network without storage costs nothing, so that every refusal comes before the real one is built.
    outline = open_model(model, pretrained=False, device="meta", **arguments)
    if faults := _faults(layout, tensors, beside, outline):
        advice = _advice(layout, tensors, model, arguments)
        raise InputError(f"the {layout.name} checkpoint does not fit {model}{advice}; tensors: {faults}")
    if layout.question and layout.question[0] not in arguments:
        raise InputError(layout.question[1])
    num_classes = arguments["num_classes"]
    if names is not None and len(names) != num_classes:
        raise InputError(f"the checkpoint has {num_classes} classes, but --labels gives {len(names)} names")
    implied = layout.statistics.get(num_classes) or layout.statistics.get(None)
    statistics, source = choose_statistics(stated, tensors | beside, implied)

    provenance = Imported(
        layout=layout.name,
        checkpoint_sha256=_sha256(Path(checkpoint)),
        norm=threat.norm if threat else None,
        eps=eps,
    )
    with new_folder(Path(output)) as folder:
        network = _filled(open_model(model, pretrained=False, **arguments), layout, tensors)
        data_config = {**statistics._asdict(), **layout.preprocessing}
        save_folder(network, folder, label_names=names, provenance=provenance, data_config=data_config)
        write_card(folder)

    settings = "".join(f", {name}={arguments[name]}" for name in layout.arguments)
    logger.info(f"Imported a {layout.name} checkpoint as {model}: {num_classes} classes{settings}.")
    logger.info(f"Input: {statistics}, {source}.")
    if not layout.has_fpcm and arguments.get("fpcm", True):
        logger.info("FPCM was grafted on as the identity, so the outputs are the checkpoint's.")
    if names is None:
        logger.info("The classes have no names; --labels gives them.")
    return Path(output)


def _without(ignore: Sequence[str], tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    prefixes = tuple(f"{name.rstrip('.')}." for name in ([ignore] if isinstance(ignore, str) else ignore))
    return {name: tensor for name, tensor in tensors.items() if not f"{name}.".startswith(prefixes)}


def _arguments(layout: Layout, tensors: Mapping[str, Tensor], model: str, given: Mapping[str, Any]) -> dict[str, Any]:
    if model not in layout.models:
        advice = _advice(layout, tensors, model, {}) or f": use one of {', '.join(layout.models)}"
        raise InputError(f"a {layout.name} checkpoint cannot become {model}{advice}")
    if reserved := given.keys() & {"name", "pretrained", "device", "features_only"}:
        raise InputError(f"--model-kwargs describes the network, so it cannot set {', '.join(sorted(reserved))}")
    arguments = dict(layout.arguments)
    if (head := tensors.get(layout.their_name("fc.weight"))) is not None and head.ndim:
        arguments["num_classes"] = len(head)
    if not layout.has_fpcm and layout is not IMAGENET_RESNET and given.get("fpcm", True):  # The 224s are grafts.
        boundary = resolve_fpcm_args({"spectrum": given.get("spectrum")})["boundary"]
        arguments |= {"identity_init": True, "boundary": boundary}
    if not layout.has_fpcm and not given.get("identity_init", True):
        raise InputError("the checkpoint has no FPCM, so identity_init=False would change its outputs")
    return arguments | dict(given)


def _advice(layout: Layout, tensors: Mapping[str, Tensor], model: str, arguments: Mapping[str, Any]) -> str:
    """The flags for a network of the checkpoint's size, unless they are the ones given."""
    if (fitting := layout.fitting_model(tensors)) is None:
        return ""
    name, size = fitting
    if name == model and all(arguments.get(key) == value for key, value in size.items()):
        return ""
    pairs = shlex.join(f"{key}={value}".replace(" ", "") for key, value in size.items())
    return f": its size needs --model {name}{f' --model-kwargs {pairs}' if size else ''}"


def _their_names(layout: Layout, network: nn.Module) -> dict[str, str]:
    """For each tensor that the checkpoint has to supply, its name there."""
    return {name: layout.their_name(name) for name in network.state_dict() if layout.has_fpcm or ".fpcm." not in name}


def _faults(layout: Layout, tensors: Mapping[str, Tensor], beside: Mapping[str, Tensor], network: nn.Module) -> str:
    """What keeps `tensors` from filling `network`, in the checkpoint's own names."""
    state = network.state_dict()
    # Old files have no batch counts, which inference never reads. The authors' gates are 1-D convolutions.
    shapes = {
        theirs: tuple(state[ours].shape[: 3 if ".fpcm." in ours else None])
        for ours, theirs in _their_names(layout, network).items()
        if theirs in tensors or not ours.endswith(".num_batches_tracked")
    }
    extra = {name: t for name, t in tensors.items() if name not in shapes and not re.match(layout.unused, name)}
    present = {name: tensors[name] for name in shapes if name in tensors}
    faults = {
        "missing": [name for name in shapes if name not in tensors],
        "unexpected, which --ignore leaves out": [
            name for name, t in {**extra, **beside}.items() if not is_statistic(name, t) and name != "n_averaged"
        ],
        "of the wrong shape": [
            f"{name} is {list(t.shape)} for {list(shapes[name])}"
            for name, t in present.items()
            if t.shape != shapes[name]
        ],
        "not finite floating-point numbers": [
            name
            for name, t in present.items()
            if shapes[name] and not (t.is_floating_point() and t.float().isfinite().all())
        ],
    }
    return "; ".join(
        f"{len(names)} {fault} ({', '.join(names[:_SHOWN])}{', ...' if len(names) > _SHOWN else ''})"
        for fault, names in faults.items()
        if names
    )


def _filled(network: nn.Module, layout: Layout, tensors: Mapping[str, Tensor]) -> nn.Module:
    state = network.state_dict()
    for ours, theirs in _their_names(layout, network).items():
        if theirs in tensors:
            state[ours] = tensors[theirs].reshape(state[ours].shape)
    network.load_state_dict(state)
    cfg: Any = network.pretrained_cfg
    network.pretrained_cfg = {name: value for name, value in cfg.items() if name not in _OF_OTHER_WEIGHTS}  # type: ignore[assignment]
    return network


def _sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.hexdigest()
