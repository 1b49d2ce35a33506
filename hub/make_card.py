"""Rewrite the figures in MODEL_CARD.md and README.md from the result records in hub/."""

import re
from pathlib import Path

import timm

from timm_freq import ResultRecord
from timm_freq.evaluation import SUITES, suite_title, wilson_interval

HUB = Path(__file__).parent
PAGES = (HUB.parent / "MODEL_CARD.md", HUB.parent / "README.md")


def load_records(name: str) -> list[ResultRecord]:
    """A released model's records, from the weakest attack to the strongest."""
    return sorted(map(ResultRecord.load, (HUB / name).glob("eval*.json")), key=lambda record: len(record.attacks))


def _figure(accuracy: float, count: int) -> str:
    low, high = wilson_interval(accuracy, count)
    return f"{accuracy:.1f}% ({low:.1f} to {high:.1f})"


def table(records: list[ResultRecord]) -> str:
    rows = ["| Attack | Test images | Clean (95% interval) | Robust (95% interval) |", "|---|---|---|---|"]
    for accuracy, count in {(record.split_clean_accuracy, record.split_num_samples) for record in records}:
        if accuracy is not None and count:
            rows.append(f"| None | all {count:,} | {_figure(accuracy, count)} | |")
    for record in records:
        count = record.num_samples
        clean, robust = (_figure(accuracy, count) for accuracy in (record.clean_accuracy, record.robust_accuracy))
        attack = f"{suite_title(record.attacks)}, {record.threat}"
        rows.append(f"| {attack} | {record.subset} {count:,} | {clean} | {robust} |")
    return "\n".join(rows)


def commands(name: str, records: list[ResultRecord]) -> str:
    lines = ["```bash"]
    for record in records:
        attack = next(suite for suite, attacks in SUITES.items() if attacks == record.attacks)
        steps = ", ".join(f"{accuracy:.1f}% after {stage}" for stage, accuracy in record.accuracy_after.items())
        subset = "" if record.subset == "all" else f"--subset {record.subset} "
        rest = f" --results-file {attack}.json" + ("" if record.split_num_samples else " --skip-whole-split")
        lines += [
            f"# {steps}; {record.seconds / 60:.1f} min on {record.hardware}",
            f"timm-freq eval --model {name} --dataset {record.dataset} --data-dir DIR --attack {attack} \\",
            f"    --seed {record.seed} {subset}--num-samples {record.num_samples} -b {record.batch_size}{rest}",
        ]
    return "\n".join([*lines, "```"])


def refreshed(page: Path) -> str:
    """The page's text with each `<!-- generated: BLOCK -->` up to date for the default weights."""
    name = f"fpcm_resnet18.{timm.get_pretrained_cfg_value('fpcm_resnet18', 'tag')}"
    records = load_records(name)
    blocks = {"table": table(records), "commands": commands(name, records)}
    pattern = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
    return pattern.sub(lambda match: f"{match[1]}{blocks[match[2]]}\n{match[3]}", page.read_text(encoding="utf-8"))


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(refreshed(page), encoding="utf-8")
