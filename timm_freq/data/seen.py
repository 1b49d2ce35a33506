"""The image files that a model has met, known by content, so that moving or renaming them hides nothing."""

import json
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import Tensor

from timm_freq.errors import InputError
from timm_freq.files import write_text

FORMAT_VERSION = 1


def _none() -> Tensor:
    return torch.empty(0, dtype=torch.int64)


@dataclass(frozen=True)
class SeenImages:
    """Digests of the files that a model trained on, and of those that chose its epoch."""

    trained: Tensor = field(default_factory=_none)
    held_out: Tensor = field(default_factory=_none)

    def extended(self, trained: Tensor | None, held_out: Tensor | None) -> "SeenImages":
        """These, and a further run's."""
        if trained is None or held_out is None:
            return self
        trained = torch.cat([self.trained, trained]).unique()
        held_out = torch.cat([self.held_out, held_out]).unique()
        return SeenImages(trained, held_out[~torch.isin(held_out, trained)])

    def save(self, path: Path) -> None:
        lists = {
            name: [f"{digest % 2**64:016x}" for digest in digests.tolist()] for name, digests in vars(self).items()
        }
        write_text(path, json.dumps({"format_version": FORMAT_VERSION, **lists}) + "\n")

    @classmethod
    def load(cls, path: Path) -> "SeenImages":
        try:
            saved = json.loads(path.read_bytes())
            if saved["format_version"] == FORMAT_VERSION:
                return cls(_digests(saved["trained"]), _digests(saved["held_out"]))
        except (ValueError, KeyError, TypeError) as error:
            raise InputError(f"{path} is not a list of image digests ({error})") from None
        raise InputError(f"{path} has format version {saved['format_version']}; this timm_freq reads {FORMAT_VERSION}")


def _digests(texts: list[str]) -> Tensor:
    return torch.tensor([int.from_bytes(bytes.fromhex(text), "big", signed=True) for text in texts], dtype=torch.int64)
