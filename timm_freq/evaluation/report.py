"""An evaluation as one HTML page that needs no other file."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from torch import Tensor
from torchvision.transforms.functional import to_pil_image

from timm_freq.evaluation.examples import Example
from timm_freq.evaluation.record import ResultRecord, wilson_interval
from timm_freq.evaluation.stages import suite_title
from timm_freq.files import write_text


def write_report(
    path: Path, records: Sequence[ResultRecord], examples: Sequence[Example], label_names: Sequence[str]
) -> None:
    """`records` are one evaluation's, by rising budget. `examples` are for the last."""
    environment = Environment(loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined)
    environment.globals |= {"interval": wilson_interval, "suite_title": suite_title, "picture": _picture}
    page = environment.get_template("report.html").render(
        records=records,
        warnings=list(dict.fromkeys(warning for record in records for warning in record.warnings)),
        curve=_curve(records),
        examples=[(example, _change(example)) for example in examples],
        names=label_names,
    )
    write_text(path, page)


def _data_url(png: io.BytesIO) -> str:
    return f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"


def _picture(pixels: Tensor) -> str:
    to_pil_image(pixels).save(png := io.BytesIO(), "PNG")
    return _data_url(png)


def _change(example: Example) -> Tensor:
    change = example.adversarial.float() - example.clean
    return (127.5 * (1 + change / change.abs().max())).byte()


def _curve(records: Sequence[ResultRecord]) -> str:
    from matplotlib.figure import Figure  # noqa: PLC0415  # Keeps `import timm_freq` light.

    first = records[0]
    unit, name = (255, "Linf budget (/255)") if first.norm == "linf" else (1, "L2 budget")
    points = {0.0: first.clean_accuracy} | {unit * record.eps: record.robust_accuracy for record in records}
    low, high = zip(*(wilson_interval(accuracy, first.num_samples) for accuracy in points.values()), strict=True)
    figure = Figure(figsize=(6.4, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.vlines(list(points), low, high, alpha=0.4, linewidth=4, label="95% interval")
    axes.plot(list(points), list(points.values()), "o:", label="measured")
    axes.set(xlabel=name, ylabel="Accuracy (%)", ylim=(-2, 102))
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(png := io.BytesIO(), format="png", dpi=150)
    return _data_url(png)
