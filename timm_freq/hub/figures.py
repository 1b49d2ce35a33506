"""Result records as a card shows them: a table, the commands that repeat them, and the Hub's model index."""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from huggingface_hub import EvalResult

from timm_freq.data import HELD_OUT
from timm_freq.data.split_names import WHOLE
from timm_freq.evaluation import SUITES, ResultRecord, suite_title, wilson_interval

Run = Sequence[ResultRecord]  # One evaluation, with a record for each of its budgets.


class Dataset(NamedTuple):
    id: str
    name: str


def as_text(text: object) -> str:
    """Markdown that shows `text` as it is, on one line."""
    return re.sub(r"([\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])|:(?=//))", r"\\\1", " ".join(str(text).split()))


def with_interval(accuracy: float, count: int) -> str:
    low, high = wilson_interval(accuracy, count)
    return f"{accuracy:.1f}% ({low:.1f} to {high:.1f})"


def weakest(records: Sequence[ResultRecord]) -> str:
    record = min(records, key=lambda record: record.robust_accuracy)
    attack = as_text(suite_title(record.attacks))
    return f"{attack} at {record.threat} takes it from {record.clean_accuracy:.1f}% to {record.robust_accuracy:.1f}%."


def table(runs: Sequence[Run]) -> str:
    records = [record for run in runs for record in run]
    several = len({record.dataset for record in records}) > 1

    def images(record: ResultRecord, subset: str | None, count: int) -> str:
        split = None if record.split == WHOLE else record.split
        words = (record.dataset if several else None, split, f"{subset or ''} {count:,}".strip())
        return as_text(", ".join(filter(None, words)))

    clean = [
        f"| None | {images(record, 'all', count)} | {with_interval(record.split_clean_accuracy, count)} | |"
        for record in records
        if record.split_clean_accuracy is not None and (count := record.split_num_samples) and record.subset != "all"
    ]
    attacked = [
        f"| {as_text(suite_title(record.attacks))}, {record.threat} | {images(record, record.subset, count)} "
        f"| {with_interval(record.clean_accuracy, count)} | {with_interval(record.robust_accuracy, count)} |"
        for record in records
        for count in [record.num_samples]
    ]
    heading = ["| Attack | Images | Clean (95% interval) | Robust (95% interval) |", "|---|---|---|---|"]
    return "\n".join([*heading, *dict.fromkeys(clean), *attacked])


def command(run: Run, source: str) -> str:
    """Shell lines that repeat `run` on the model that `source` names."""
    first = run[0]
    hardware = " ".join(first.hardware.split()).replace(" 1 threads", " 1 thread")
    cost = f"{sum(record.seconds for record in run) / 60:.1f} min on {hardware}"
    if first.dataset is None:
        return f"# {suite_title(first.attacks)} ran through timm_freq.evaluate, on the author's own loader; {cost}"
    attack = next(suite for suite, attacks in SUITES.items() if set(first.attacks) <= {*attacks, *_restarts(first)})
    dataset = {"folder": [], "wds": ["--dataset", "wds/"], "hfds": ["--dataset", "hfds/PATH"]}
    data = [*dataset.get(first.dataset, ["--dataset", first.dataset]), "--data-dir", "DIR"]
    data += [] if first.split in (None, HELD_OUT) else ["--split", str(first.split)]
    threat = ["--attack", attack, "--norm", first.norm, "--eps", *(_budget(record.eps) for record in run)]
    threat += ["--restarts", str(len(first.attacks))] if _restarts(first) else []
    sample = ["--num-samples", "all"]
    if first.subset != "all":
        sample = ["--subset", str(first.subset), "--num-samples", str(first.num_samples)]
    sample += ["--seed", str(first.seed), "-b", str(first.batch_size)]
    sample += [] if first.split_num_samples else ["--skip-whole-split"]
    steps = ", ".join(f"{accuracy:.1f}% after {stage}" for stage, accuracy in run[-1].accuracy_after.items())
    lines = (["timm-freq", "eval", "--model", source, *data], [*threat, *sample])
    return f"# {steps}; {cost}\n" + " \\\n    ".join(" ".join(shlex.join(words).splitlines()) for words in lines)


def model_index(runs: Sequence[Run], datasets: dict[str | None, Dataset]) -> list[EvalResult]:
    results: dict[tuple[object, ...], EvalResult] = {}
    for record in (record for run in runs for record in run):
        attack, doubt = f"{suite_title(record.attacks)}, {record.threat}", ", with warnings" * bool(record.warnings)
        clean, count = record.clean_accuracy, record.num_samples
        if record.split_clean_accuracy is not None and record.split_num_samples:
            clean, count = record.split_clean_accuracy, record.split_num_samples
        scores = {
            ("accuracy", f"Clean accuracy ({count} images{doubt})"): clean,
            (
                "robust_accuracy",
                f"Robust accuracy ({attack}, {record.num_samples} images{doubt})",
            ): record.robust_accuracy,
        }
        dataset = datasets[record.dataset]
        for (kind, name), value in scores.items():
            results[dataset, record.split, name] = EvalResult(
                task_type="image-classification",
                dataset_type=dataset.id,
                dataset_name=dataset.name,
                dataset_split=record.split,
                metric_type=kind,
                metric_name=name,
                metric_value=round(value, 2),
            )
    return list(results.values())


def _restarts(record: ResultRecord) -> list[str]:
    return [name for name in record.attacks if "-start-" in name]


def _budget(eps: float) -> str:
    return f"{round(eps * 255)}/255" if eps and eps == round(eps * 255) / 255 else repr(eps)
