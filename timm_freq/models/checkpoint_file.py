"""Find the network in somebody else's checkpoint, without running any of the file's code."""

import re
import shlex
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor

from timm_freq.errors import InputError

# Whatever stands before a residual block's name is a wrapper's prefix.
_BLOCK = re.compile(r"((?:[^.]+\.)*?)(?:block\d\.layer|layer\.\d\.block|layer\d)\.\d+\.")
_INNER_WRAPPER = re.compile(r"(?<=\d)(\.(_orig_mod|module))+(?=\.)")
_MAX_DEPTH = 4  # A pickle can contain itself.
_CONVERT = (
    "import sys, torch; c = torch.load(sys.argv[1], 'cpu', weights_only=False); "
    "plain = lambda c: plain(c.state_dict()) if isinstance(c, torch.nn.Module) else "
    "{str(k): plain(v) for k, v in c.items()} if isinstance(c, dict) else c if torch.is_tensor(c) else None; "
    "torch.save(plain(c), sys.argv[2])"
)


@dataclass(frozen=True)
class Network:
    """The tensors under one prefix, without it, and the tensors of the same state dict that no network owns."""

    tensors: dict[str, Tensor]
    beside: dict[str, Tensor]

    def same_as(self, other: "Network") -> bool:
        return self.tensors.keys() == other.tensors.keys() and all(
            torch.equal(tensor, other.tensors[name]) for name, tensor in self.tensors.items()
        )


def read_network(path: Path, key: str | None = None) -> Network:
    """The file's one network, or the one under `key`. Exact copies count as one."""
    state_dicts = dict(_state_dicts(_load(path), "", _MAX_DEPTH))
    networks = {
        (place + prefix).rstrip(".") or ".": network
        for place, tensors in state_dicts.items()
        for prefix, network in _networks(tensors).items()
    }
    if not networks:
        names = [place + name for place, tensors in state_dicts.items() for name in tensors]
        found = f"its tensors begin with {', '.join(names[:3])}" if names else "it has no named tensors"
        raise InputError(f"{path} holds no ResNet or WRN in a layout that timm_freq knows; {found}")
    chosen = [key] if key in networks else [name for name in networks if key is None or name.startswith(f"{key}.")]
    if not chosen:
        raise InputError(f"{path} has no network under {key!r}; --key takes one of: {', '.join(networks)}")
    first, *others = (networks[name] for name in chosen)
    if not all(first.same_as(other) for other in others):
        raise InputError(f"{path} holds several sets of weights; add --key with one of: {', '.join(chosen)}")
    return first


def _load(path: Path) -> object:
    if not path.is_file():
        raise InputError(f"there is no checkpoint file at {path}")
    with path.open("rb") as file:
        start = file.read(64)
    is_safetensors = start[8:9] == b"{" and start[7] == 0  # A little-endian length, then JSON.
    if not is_safetensors and not start.startswith((b"PK", b"\x80")):
        raise InputError(f"{path} {_describe(start)}; download the weights again")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # torch warns about the files that it goes on to refuse.
            return load_file(path) if is_safetensors else torch.load(path, "cpu", weights_only=True)
    except MemoryError:
        raise
    except Exception as error:  # Each kind of damage raises its own type, in torch, pickle or safetensors.
        if "weights_only" not in str(error):
            raise InputError(f"{path} is truncated or damaged; download it again") from error
        named = re.search(r"GLOBAL (\S+)", str(error))
        raise InputError(
            f"{path} needs more than weights_only=True{f' ({named[1]})' if named else ''}, and loading it could run "
            "any code. If you trust it, run this where its authors' code and packages can be imported, then import "
            f'plain.pt: python -c "{_CONVERT}" {shlex.quote(str(path))} plain.pt'
        ) from error


def _describe(start: bytes) -> str:
    if not start:
        return "is empty"
    if start.lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"<"):
        return "is a web page, not a checkpoint"
    if start.startswith(b"version https://git-lfs"):
        return "is a Git LFS pointer, not a checkpoint"
    return "is neither a PyTorch checkpoint nor a safetensors file"


def _state_dicts(node: object, place: str, depth: int) -> Iterator[tuple[str, dict[str, Tensor]]]:
    """Each dict's own named tensors, with the dotted path to that dict."""
    if isinstance(node, list | tuple):
        node = dict(enumerate(node))
    if not isinstance(node, Mapping) or not depth:
        return
    yield place, {name: value for name, value in node.items() if isinstance(name, str) and isinstance(value, Tensor)}
    for name, child in node.items():
        yield from _state_dicts(child, f"{place}{name}.", depth - 1)


def _networks(state_dict: dict[str, Tensor]) -> dict[str, Network]:
    """The networks of one state dict, by prefix."""
    tensors = {_INNER_WRAPPER.sub("", name): tensor for name, tensor in state_dict.items()}
    beside: dict[str, Tensor] = {}
    networks = {match[1]: Network({}, beside) for name in tensors if (match := _BLOCK.match(name))}
    for name, tensor in tensors.items():
        prefix = max((prefix for prefix in networks if name.startswith(prefix)), key=len, default=None)
        (beside if prefix is None else networks[prefix].tensors)[name.removeprefix(prefix or "")] = tensor
    return networks
