"""What an evaluation has found so far, saved after every attack on every batch so that it can resume."""

import hashlib
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from torch import Tensor

from timm_freq.errors import InputError
from timm_freq.files import write_text


@dataclass
class BatchResult:
    """`standing[0]` lists the images that the model gets right, and `standing[k]` those left after k attacks."""

    digest: str
    size: int
    standing: list[list[int]] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)


class Journal:
    """The results by batch, kept in `path` if there is one. A file written under other `settings` is refused."""

    def __init__(self, path: Path | None, settings: dict[str, Any]) -> None:
        self.path, self.settings = path, settings
        self.batches: list[BatchResult] = []
        if path and path.exists():
            try:
                saved = json.loads(path.read_bytes())
                changed = [key for key, value in settings.items() if saved["settings"].get(key) != value]
                self.batches = [BatchResult(**batch) for batch in saved["batches"]]
            except (ValueError, KeyError, TypeError):
                raise InputError(f"{path} is not an evaluation's progress file; delete it to start again") from None
            if changed:
                raise self._refusal(", ".join(changed))

    def batch(self, index: int, images: Tensor, labels: Tensor) -> BatchResult:
        """The entry for the loader's batch number `index`, new or resumed."""
        digest = hashlib.sha256(images.cpu().numpy().tobytes() + labels.cpu().numpy().tobytes()).hexdigest()
        if index == len(self.batches):
            self.batches.append(BatchResult(digest, len(labels)))
        if self.batches[index].digest != digest:
            raise self._refusal("images, order or batch size")
        return self.batches[index]

    def check_length(self, batch_count: int) -> None:
        if batch_count != len(self.batches):
            raise self._refusal("number of images")

    def save(self) -> None:
        if self.path:
            write_text(self.path, json.dumps({"settings": self.settings, "batches": list(map(asdict, self.batches))}))

    def _refusal(self, changed: str) -> InputError:
        return InputError(f"{self.path} belongs to an evaluation with different {changed}; delete it to start again")
