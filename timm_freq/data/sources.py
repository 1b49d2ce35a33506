"""Where a set's images are kept. Every source reads by index, which is what lets a run resume in mid-epoch."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from PIL import Image
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from timm_freq.data.image_file import read_image
from timm_freq.errors import InputError


@dataclass(frozen=True)
class Decoded:
    """Images of one size in memory, as uint8 (N, C, H, W)."""

    pixels: Tensor

    def read(self, index: int) -> Image.Image:
        image: Image.Image = to_pil_image(self.pixels[index])
        return image


class Encoded(ABC):
    """Image files, wherever their bytes are."""

    @abstractmethod
    def name(self, index: int) -> str: ...

    @abstractmethod
    def content(self, index: int) -> bytes: ...

    def read(self, index: int) -> Image.Image:
        return read_image(self.name(index), self.content(index))

    def inspect(self, index: int) -> tuple[int, int] | str:
        """The first 64 bits of the file's SHA-256 and the image's shorter side, or why it cannot be read."""
        try:
            content = self.content(index)
            side = min(read_image(self.name(index), content).size)
        except InputError as error:
            return str(error)
        except OSError as error:
            return f"cannot read {self.name(index)}: {error.strerror}"
        return int.from_bytes(hashlib.sha256(content).digest()[:8], "big", signed=True), side


@dataclass(frozen=True)
class Files(Encoded):
    paths: Sequence[str]

    def name(self, index: int) -> str:
        return self.paths[index]

    def content(self, index: int) -> bytes:
        return Path(self.paths[index]).read_bytes()
