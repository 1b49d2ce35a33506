"""Write a model folder that is fit to publish: checked, with its card, and with nothing private in it."""

import json
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import count
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
from timm.data import resolve_input_data_config
from torch import nn

from timm_freq import models, weights
from timm_freq.adversarial import PixelModel
from timm_freq.data import SeenImages
from timm_freq.errors import InputError
from timm_freq.evaluation import ResultRecord, load_records, save_records, weights_sha256
from timm_freq.evaluation.scoring import scoring
from timm_freq.files import new_folder
from timm_freq.hub.card import ABOUT_KEY, About, write_card
from timm_freq.hub.figures import Run
from timm_freq.models.folder import beside_weights

logger = logging.getLogger(__name__)

Results = Sequence[str | Path | ResultRecord | Sequence[ResultRecord]]


def export(
    model: str | nn.Module,
    folder: str | Path,
    *,
    results: Results | str | Path | ResultRecord = (),
    label_names: Sequence[str] | None = None,
    license: str | None = None,
    dataset_name: str | None = None,
    notes: str = "",
    onnx: bool = False,
    repo_id: str | None = None,
) -> Path:
    """Write `config.json`, `model.safetensors`, the card and any result records into a new `folder`.

    Args:
        model: A timm model, or a string that `timm.create_model` takes.
        folder: It must be absent or empty, and stays so if anything fails.
        results: Records, or their files. By default, those in the folder that the weights came from.
        label_names: The classes, in the order of the outputs. By default, those that the model came with.
        license: A Hub licence id, such as "mit". By default, that of the weights which the model started from.
        dataset_name: What the card calls images that came as files.
        notes: Markdown for the card. The folder keeps it, and the name, for later exports.
        onnx: Also write `model.onnx`.
        repo_id: The Hub repository that the card's snippet loads. By default it loads the folder.
    """
    if license is not None and not re.fullmatch(r"[a-z0-9.-]+", license):
        raise InputError(f"a licence is one of the Hub's ids, such as mit, cc-by-4.0 or other; got {license!r}")
    with new_folder(Path(folder)) as partial:
        opened = isinstance(model, str)
        model = models.open_model(model) if isinstance(model, str) else model
        # A model that was trained further, outside train.py, no longer has the history that its folder tells.
        unchanged, given = opened or _unchanged(model), _given_runs(results)
        runs = given or (_own_runs(model) if unchanged else [])
        _check_runs(runs, model)
        cfg: Any = model.pretrained_cfg
        stated = {"license": license, "description": cfg.get("description") if unchanged else None}
        about = _about(model if unchanged else None, dataset_name, notes, other_records=bool(given))
        try:
            models.save_folder(
                model,
                partial,
                label_names=_checked_names(model, label_names, unchanged=unchanged),
                provenance=(models.read_provenance(model) or models.read_import(model)) if unchanged else None,
                seen=models.read_seen_images(model) if unchanged else _seen_before(model),
                dtype=_smallest_exact_dtype(model),
                cfg_entries={key: value for key, value in stated.items() if value},
                config_entries={} if about == About() else {ABOUT_KEY: asdict(about)},
            )
        except InputError:
            raise
        except ValueError as error:  # A constructor argument is not JSON.
            raise InputError(f"timm cannot write this model to a folder: {error}") from None
        for run, filename in zip(runs, record_filenames(), strict=False):
            save_records(run, partial / filename)
        _check_no_paths(partial)
        restored = _check_restores(model, partial)
        write_card(partial, repo_id=repo_id, runs=runs)
        if onnx:
            from timm_freq.hub.onnx import export_onnx  # noqa: PLC0415  # Only this needs the exporter.

            difference = export_onnx(restored, partial / "model.onnx")
            logger.info("ONNX Runtime's logits differ from PyTorch's by at most %.1e", difference)
    return Path(folder)


def record_filenames() -> Iterator[str]:
    return ("eval.json" if number == 1 else f"eval-{number}.json" for number in count(1))


def _unchanged(model: nn.Module) -> bool:
    """Whether `model` still is what its `pretrained_cfg` points at."""
    cfg = getattr(model, "pretrained_cfg", {})
    if "architecture" not in cfg or not hasattr(model, "num_classes"):
        raise InputError("export takes a classifier from timm.create_model, without PixelModel or another wrapper")
    released = weights.folder_of(cfg)
    sources = {"local-dir": f"local-dir:{cfg.get('file')}", "hf-hub": f"hf-hub:{cfg.get('hf_hub_id')}"}
    if not _was_loaded(model) or not (source := released.name if released else sources.get(cfg.get("source", ""))):
        return False
    try:
        with torch.random.fork_rng([]):
            return weights_sha256(PixelModel(models.open_model(source))) == weights_sha256(PixelModel(model))
    except InputError:  # The source is gone, which is all the more reason to save the model.
        return False


def _was_loaded(model: nn.Module) -> bool:
    return getattr(model, "loaded_weights", True)


def _seen_before(model: nn.Module) -> SeenImages | None:
    try:
        return models.read_seen_images(model) if _was_loaded(model) else None
    except InputError as error:  # These weights may exist nowhere else.
        logger.warning("Warning: the folder lacks the list of images that the first weights met: %s", error)
        return None


def _about(source: nn.Module | None, dataset_name: str | None, notes: str, *, other_records: bool) -> About:
    """What is given now, over what the folder of `source` holds."""
    path = None if source is None else beside_weights(source, "config.json")
    kept = About(**(json.loads(path.read_bytes()).get(ABOUT_KEY, {}) if path else {}))
    released = path is not None and path.parent.parent == weights.ROOT
    return About(
        trained_on=kept.trained_on if released else dataset_name or kept.trained_on,
        scored_on=dataset_name or (None if other_records else kept.scored_on),
        notes=notes or ("" if released and other_records else kept.notes),  # Ours speak of our own records.
    )


def _given_runs(results: Results | str | Path | ResultRecord) -> list[Run]:
    runs: list[Run] = []
    for result in [results] if isinstance(results, str | Path | ResultRecord) else results:
        if isinstance(result, str | Path):
            runs.append(load_records(result))
        else:
            runs.append([result] if isinstance(result, ResultRecord) else result)
    return runs


def _own_runs(model: nn.Module) -> list[Run]:
    paths = []
    for filename in record_filenames():
        if (path := beside_weights(model, filename)) is None:
            break
        paths.append(path)
    cfg: Any = model.pretrained_cfg
    if cfg.get("source") == "local-dir":  # --results-file takes any name.
        paths += [
            path for path in sorted(Path(cfg["file"]).glob("*.json")) if b'"robust_accuracy":' in path.read_bytes()
        ]
    return [load_records(path) for path in dict.fromkeys(paths)]


def _check_runs(runs: list[Run], model: nn.Module) -> None:
    digest = weights_sha256(PixelModel(model))
    for record in (record for run in runs for record in run if record.weights_sha256 != digest):
        raise InputError(
            f"a result record is for other weights or preprocessing: its hash is {record.weights_sha256[:12]}, and "
            f"this model's is {digest[:12]}. Evaluate this model again, or remove the record"
        )


def _checked_names(model: nn.Module, given: Sequence[str] | None, *, unchanged: bool) -> Sequence[str] | None:
    if given is not None and (
        isinstance(given, str) or len(set(given)) != len(given) or len(given) != model.num_classes
    ):
        raise InputError(f"label_names must be {model.num_classes} different names, one for each output")
    if given is not None:
        return [str(name) for name in given]
    names, cfg = models.label_names(model), getattr(model, "pretrained_cfg", {})
    released = weights.folder_of(cfg)
    if released and not _was_loaded(model) and names == weights.cfg_fields(released.name)["label_names"]:
        return None  # timm gives a random model its default weights' names.
    if names and not unchanged:
        logger.warning("The model keeps its classes (%s, ...); pass label_names if it has learnt others", names[0])
    return names


def _smallest_exact_dtype(model: nn.Module) -> torch.dtype:
    tensors = [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
    return (
        torch.float16
        if all(torch.equal(tensor.half().float(), tensor.float()) for tensor in tensors)
        else torch.float32
    )


def _check_no_paths(folder: Path) -> None:
    def check(value: object, key: str) -> None:
        if isinstance(value, dict | list):
            for name, item in value.items() if isinstance(value, dict) else ((key, item) for item in value):
                if name not in ("label_names", ABOUT_KEY):  # The author's words. A class may be called /m/01yrx.
                    check(item, name)
        elif isinstance(value, str) and (value.startswith(("~/", "local-dir:")) or PureWindowsPath(value).root):
            raise InputError(f"{key} is the local path {value}, which must not be published")

    for path in folder.glob("*.json"):
        check(json.loads(path.read_bytes()), path.name)


def _check_restores(model: nn.Module, folder: Path) -> nn.Module:
    """Open the folder as its users will, and refuse a model that its constructor arguments do not describe."""
    with scoring(model) as original:
        try:
            restored = models.open_model(f"local-dir:{folder}").eval()
        except InputError as error:
            raise InputError(f"this model would not load again. Was it changed by hand? {error}") from None
        pixels = torch.rand(1, *resolve_input_data_config(model)["input_size"])
        expected = original.cpu()(pixels)
        if not torch.allclose(PixelModel(restored)(pixels), expected, rtol=0, atol=1e-3 * max(1, expected.abs().max())):
            raise InputError(
                "this model would load with other outputs. Was a layer changed by hand, or is one not finite?"
            )
    return restored
