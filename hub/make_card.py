"""Write the released models' cards, MODEL_CARD.md and the manual's tables of them from the records in hub/."""

import json
import re
from dataclasses import asdict
from pathlib import Path
from typing import Any

import released
import timm
from huggingface_hub import ModelCard

from timm_freq import weights
from timm_freq.evaluation import ResultRecord, records_json, suite_title
from timm_freq.hub import figures, make_card
from timm_freq.hub.card import ABOUT_KEY
from timm_freq.hub.exporting import record_filenames

ROOT = released.HUB.parent
# On CIFAR-10's 10,000 test images, without extra data.
PUBLISHED = (
    "| Wong et al., 2020: one-step training, pre-activation | 83.3% | 43.2%, AutoAttack | Quoted from RobustBench |",
    "| The FPCM paper: PGD-AT without and with FPCM | | 47.4% and 49.3%, AutoAttack | Quoted second-hand |",
    "| Addepalli et al., 2022: DAJAT | 85.7% | 52.5%, AutoAttack | Quoted from RobustBench |",
)


def final_records(name: str) -> list[ResultRecord]:
    """Each of the model's evaluations, at its largest budget."""
    return [run[-1] for run in released.runs(name)]


def targets_classes(record: ResultRecord) -> bool:
    """Whether the full targeted APGD ran. Without one, a score is too high to stand beside AutoAttack's."""
    return "apgd-t" in record.attacks


def config_with_notes(name: str) -> dict[str, Any]:
    config: dict[str, Any] = json.loads((weights.ROOT / name / "config.json").read_bytes())
    about = asdict(released.about(name))
    if name == released.default_name():
        about["notes"] += f"\n## Beside published figures\n\n{headline_table(name)}\n\nNo row uses extra data.\n"
    return config | {ABOUT_KEY: about}


def card(name: str) -> ModelCard:
    config = config_with_notes(name)
    config["pretrained_cfg"]["description"] = timm.get_pretrained_cfg_value(name, "description")
    return make_card(config, title=name, source=name, runs=released.runs(name))


def headline_table(name: str) -> str:
    records = final_records(name)
    whole = next(record for record in records if record.split_num_samples)
    clean = f"{whole.split_clean_accuracy:.1f}%"
    robust = "; ".join(
        f"{figures.with_interval(each.robust_accuracy, count)}, {suite_title(each.attacks)} on {count:,} images"
        for each in records
        for count in [each.num_samples]
        if targets_classes(each)
    )
    heading = [f"| ResNet-18 on CIFAR-10 | Clean | Robust at {whole.threat} | Source |", "|---|---|---|---|"]
    return "\n".join([*heading, f"| `{name}` | {clean} | {robust} | Measured, with 95% intervals |", *PUBLISHED])


def model_table() -> str:
    """For each model, its largest evaluation under the strongest kind of attack that it has met."""
    rows = ["| Weights | Data | Clean | Under attack |", "|---|---|---|---|"]
    for name in released.names():
        records = final_records(name)
        whole = [f"{r.split_clean_accuracy:.1f}% of {r.split_num_samples:,}" for r in records if r.split_num_samples]
        attacked = "Not robust"
        if records:
            best = max(records, key=lambda record: (targets_classes(record), record.num_samples))
            attacked = (
                f"{best.robust_accuracy:.1f}% of {best.num_samples:,}: {suite_title(best.attacks)}, {best.threat}"
            )
        cells = (f"[`{name}`](hub/{name}/README.md)", released.about(name).trained_on, *(whole[:1] or [""]), attacked)
        rows.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(rows)


def generated() -> dict[Path, str]:
    """Each file that this script owns, with the text that it should have."""
    files = {released.HUB / name / "README.md": f"{card(name)}\n" for name in released.names()}
    for name in released.names():  # `timm-freq export` finds the notes and the records beside the weights.
        files[ROOT / "timm_freq/weights" / name / "config.json"] = json.dumps(config_with_notes(name), indent=2)
        for run, filename in zip(released.runs(name), record_filenames(), strict=False):
            files[ROOT / "timm_freq/weights" / name / filename] = records_json(run)
    default, models = released.default_name(), model_table()
    files[ROOT / "MODEL_CARD.md"] = f"{card(default).text.strip()}\n\n## All released weights\n\n{models}\n"
    blocks = {"models": models, "headline": headline_table(default)}
    pattern = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    for page in (ROOT / "README.md", ROOT / "docs/results.md"):
        text = page.read_text(encoding="utf-8")
        files[page] = pattern.sub(lambda found: f"{found[1]}{blocks[found[2]]}\n{found[3]}", text)
    return files


if __name__ == "__main__":
    for path, text in generated().items():
        path.write_text(text, encoding="utf-8")
