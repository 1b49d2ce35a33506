"""Clean and robust accuracy, and the record that holds them."""

from timm_freq.evaluation.cascade import clean_accuracy, evaluate
from timm_freq.evaluation.record import ResultRecord, weights_sha256, wilson_interval
from timm_freq.evaluation.stages import SUITES, suite_title

__all__ = ["SUITES", "ResultRecord", "clean_accuracy", "evaluate", "suite_title", "weights_sha256", "wilson_interval"]
