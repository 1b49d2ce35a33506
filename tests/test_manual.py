"""The manual against the results that it quotes, and against itself."""

import json
import re

import caltech_report
import pytest
import report

from benchmarks.speed.table import render
from tests.support import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("hub/*/README.md")]


def test_the_caltech_tables_are_the_recorded_ones():
    page = (ROOT / "docs/glp-experiments.md").read_text(encoding="utf-8")
    assert [table for table in caltech_report.tables() if table not in page] == []


@pytest.mark.parametrize("name", ["glp_resnet18", "glp_inception_v3"])
def test_the_caltech_results_are_those_of_the_released_weights(name):
    results = json.loads((caltech_report.RESULTS / f"{name}.json").read_bytes())
    record = json.loads((ROOT / f"hub/{name}.caltech101_not_robust/eval.json").read_bytes())
    assert results["weights_sha256"] == record["weights_sha256"]
    assert caltech_report.share(results["correct"]["top-1"]) == pytest.approx(record["split_clean_accuracy"])


def test_the_ablation_and_downstream_tables_are_the_recorded_ones():
    page = (ROOT / "docs/results.md").read_text(encoding="utf-8")
    assert [table for table in report.tables() if table not in page] == []


def test_the_recipe_was_tuned_on_validation_images_and_scored_on_others():
    splits = {name: found["split"] for name, found in report.read_results(report.HERE / "downstream_results").items()}
    assert splits == dict.fromkeys(report.TRIALS, "val") | dict.fromkeys(report.STARTS, "test")


def test_the_speed_table_is_the_recorded_one():
    results = json.loads((ROOT / "benchmarks/speed/results.json").read_bytes())
    assert render(results) in (ROOT / "docs/performance.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], path
