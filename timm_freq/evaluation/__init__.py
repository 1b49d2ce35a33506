"""Clean and robust accuracy, and the record and the report that hold them."""

from timm_freq.evaluation.cascade import evaluate, evaluate_curve
from timm_freq.evaluation.examples import Example, find_examples, framed
from timm_freq.evaluation.record import (
    ResultRecord,
    load_records,
    records_json,
    save_records,
    weights_sha256,
    wilson_interval,
)
from timm_freq.evaluation.report import write_report
from timm_freq.evaluation.scoring import clean_accuracy
from timm_freq.evaluation.stages import SUITES, suite_title

__all__ = [
    "SUITES",
    "Example",
    "ResultRecord",
    "clean_accuracy",
    "evaluate",
    "evaluate_curve",
    "find_examples",
    "framed",
    "load_records",
    "records_json",
    "save_records",
    "suite_title",
    "weights_sha256",
    "wilson_interval",
    "write_report",
]
