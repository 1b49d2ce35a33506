"""The result record: a score together with everything that it depends on."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import NormalDist

from timm.data import resolve_input_data_config
from timm.models import get_model_args

from timm_freq.adversarial import Norm, PixelModel, Threat
from timm_freq.errors import InputError
from timm_freq.files import write_text
from timm_freq.weights import tensors_sha256

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class ResultRecord:
    """Accuracies are in per cent. `clean_accuracy` and `robust_accuracy` are on the same `num_samples` images."""

    format_version: int = FORMAT_VERSION
    model: str
    weights_sha256: str
    clean_accuracy: float
    robust_accuracy: float
    num_samples: int
    norm: Norm
    eps: float
    attacks: list[str]
    accuracy_after: dict[str, float]
    class_counts: dict[str, list[int]] | None = None
    seed: int
    batch_size: int
    resolution: list[int]
    precision: str
    dataset: str | None = None
    split: str | None = None
    subset: str | None = None
    split_clean_accuracy: float | None = None
    split_num_samples: int | None = None
    warnings: list[str]
    hardware: str
    seconds: float
    versions: dict[str, str]

    @property
    def threat(self) -> Threat:
        return Threat(norm=self.norm, eps=self.eps)

    def save(self, path: str | Path) -> None:
        save_records([self], path)

    @classmethod
    def load(cls, path: str | Path) -> "ResultRecord":
        record, *others = load_records(path)
        if others:
            raise InputError(f"{path} holds {1 + len(others)} budgets; read it with timm_freq.load_records")
        return record


def records_json(records: Sequence[ResultRecord]) -> str:
    """One budget is written as a JSON object, and several as a list."""
    entries = [asdict(record) for record in records]
    return json.dumps(entries if len(entries) > 1 else entries[0], indent=2) + "\n"


def save_records(records: Sequence[ResultRecord], path: str | Path) -> None:
    write_text(Path(path), records_json(records))


def load_records(path: str | Path) -> list[ResultRecord]:
    try:
        content = json.loads(Path(path).read_bytes())
        entries = content if isinstance(content, list) and content else [content]
        later = [entry["format_version"] for entry in entries if entry["format_version"] != FORMAT_VERSION]
        if not later:
            return [ResultRecord(**entry) for entry in entries]
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is not a result record ({error})") from None
    raise InputError(f"{path} has format version {later[0]}; this timm_freq reads version {FORMAT_VERSION}")


def wilson_interval(accuracy: float, count: int) -> tuple[float, float]:
    """The 95% Wilson interval, in per cent, of an accuracy in per cent that was measured on `count` images."""
    share, spread = accuracy / 100, NormalDist().inv_cdf(0.975) ** 2 / count
    half_width = (spread * (share * (1 - share) + spread / 4)) ** 0.5
    low, high = (100 * (share + spread / 2 + side * half_width) / (1 + spread) for side in (-1, 1))
    return max(low, 0.0), min(high, 100.0)


def weights_sha256(pixel_model: PixelModel) -> str:
    """A hash of all that decides the model's outputs: tensors, constructor arguments and preprocessing."""
    model = pixel_model.model
    description: dict[str, object] = {
        "mean": pixel_model.mean.flatten().tolist(),
        "std": pixel_model.std.flatten().tolist(),
    }
    if cfg := getattr(model, "pretrained_cfg", None):
        data_config = resolve_input_data_config(model)
        description |= {key: data_config[key] for key in ("input_size", "interpolation", "crop_pct", "crop_mode")}
        description |= {"architecture": cfg.get("architecture"), "arguments": get_model_args(model)}
    return tensors_sha256(model.state_dict(), json.dumps(description, sort_keys=True, default=str).encode())
