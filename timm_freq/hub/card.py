"""The model card. All that it says comes from the folder's `config.json`, the result records and the author."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCard, ModelCardData

from timm_freq.adversarial import Threat
from timm_freq.data import HELD_OUT
from timm_freq.files import write_text
from timm_freq.hub import figures
from timm_freq.hub.figures import Dataset, Run, as_text
from timm_freq.models.folder import CONFIG_KEY, IMPORT_KEY

ABOUT_KEY = "timm_freq_card"
_HUB_DATASETS = {f"torch/cifar{size}": Dataset(f"uoft-cs/cifar{size}", f"CIFAR-{size}") for size in (10, 100)}
_FILES = "imagefolder"  # The Hub's own word for them.
_PAPERS = {
    "fpcm": ("2307.09763", "Towards Building More Robust Models with Frequency Bias"),
    "glp": ("2306.08336", "Global-Local Processing in Convolutional Neural Networks"),
}
_CLASSES_SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class About:
    """What only the author knows: the names of images that came as files, and Markdown for the card."""

    trained_on: str | None = None
    scored_on: str | None = None
    notes: str = ""


def make_card(config: dict[str, Any], *, title: str, source: str, runs: Sequence[Run] = ()) -> ModelCard:
    """The card of the model that has this `config.json`, and that `timm.create_model(source)` opens."""
    about, cfg = About(**config.get(ABOUT_KEY, {})), config["pretrained_cfg"]
    trained, imported, names = config.get(CONFIG_KEY), config.get(IMPORT_KEY), config.get("label_names") or []
    records = [record for run in runs for record in run]
    family = config["architecture"].partition("_")[0].replace("gas", "glp")
    paper = None if config.get("model_args", {}).get("fpcm") is False else _PAPERS.get(family)
    dataset = _dataset(trained["dataset"] if trained else None, about.trained_on)
    scored_on = {record.dataset: _dataset(record.dataset, about.scored_on) for record in records}
    adversarial = trained and trained["attack"] != "none"
    metadata = ModelCardData(
        library_name="timm",
        pipeline_tag="image-classification",
        license=cfg.get("license", "unknown"),
        datasets=None if dataset.id == _FILES else [dataset.id],
        tags=[
            "timm",
            "timm_freq",
            *["adversarial-training"] * bool(adversarial),
            *([f"arxiv:{paper[0]}"] if paper else []),
        ],
        model_name=title,
        eval_results=figures.model_index(runs, scored_on) or None,
    )
    stated = trained if adversarial else imported if imported and imported["eps"] is not None else None
    card: ModelCard = ModelCard.from_template(
        metadata,
        template_path=str(Path(__file__).with_name("card.md.jinja")),
        text=as_text,
        title=title,
        source=source,
        config=config,
        cfg=cfg,
        trained=trained,
        imported=imported,
        threat=Threat(norm=stated["norm"], eps=stated["eps"]) if stated else None,
        dataset=dataset.name,
        held_out=HELD_OUT,
        classes=", ".join(map(as_text, names[:_CLASSES_SHOWN])) + " and more" * (len(names) > _CLASSES_SHOWN),
        weakest=figures.weakest(records) if records else None,
        table=figures.table(runs) if runs else None,
        scored_on=", ".join(dict.fromkeys(dataset.name for dataset in scored_on.values())),
        screened=any("screen-ce" in record.attacks for record in records),
        commands="\n".join(figures.command(run, source) for run in runs),
        warnings=list(dict.fromkeys(warning for record in records for warning in record.warnings)),
        notes=about.notes.strip(),
        paper=paper,
    )
    return card


def write_card(folder: Path, *, repo_id: str | None = None, runs: Sequence[Run] = ()) -> None:
    """Write the `README.md` of a model folder that stays where it is, or that is bound for `repo_id`."""
    config = json.loads((folder / "config.json").read_bytes())
    title = repo_id.rpartition("/")[2] if repo_id else config["architecture"]
    card = make_card(config, title=title, source=f"hf-hub:{repo_id}" if repo_id else "local-dir:.", runs=runs)
    write_text(folder / "README.md", f"{card}\n")


def _dataset(recorded: str | None, given_name: str | None) -> Dataset:
    """The Hub accepts only such ids, while a name is free text."""
    if recorded in _HUB_DATASETS:
        return _HUB_DATASETS[recorded]
    name = recorded.removeprefix("hfds/") if recorded and recorded.startswith("hfds/") else given_name
    if name and re.fullmatch(r"(?:[\w-]+/)?[\w.-]+", name, re.ASCII):
        return Dataset(name, name)
    return Dataset(_FILES, name or "Unnamed images")
