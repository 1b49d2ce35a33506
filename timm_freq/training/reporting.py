"""A run's curves: as a picture, and for TensorBoard and Weights & Biases."""

import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from timm_freq.errors import InputError
from timm_freq.files import write_text
from timm_freq.training.config import TrainConfig
from timm_freq.training.progress import Row

Tracker = Callable[[Row], None]

_PANELS = {
    "Loss": {"train_loss": "training"},
    "Accuracy (%)": {
        "eval_top1": "held out, clean",
        "eval_robust_top1": "held out, PGD-10",
        "train_top1": "training examples",
    },
    "LAS's mean draw (/255, or steps)": {
        "train_las_eps": "budget",
        "train_las_step_size": "step size",
        "train_las_steps": "steps",
    },
}


def check_trackers(config: TrainConfig) -> None:
    for package, wanted in (("tensorboard", config.log_tensorboard), ("wandb", config.log_wandb)):
        if wanted and find_spec(package) is None:
            raise InputError(f"--log-{package} needs one more package: pip install {package}")


@contextmanager
def tracking(config: TrainConfig, folder: Path, *, enabled: bool) -> Iterator[Tracker]:
    """Yield a function that sends an epoch's row to the trackers that were asked for."""
    board = run = None
    with ExitStack() as stack:
        if enabled and config.log_tensorboard:
            from torch.utils.tensorboard import SummaryWriter  # noqa: PLC0415

            board = stack.enter_context(SummaryWriter(folder / "tensorboard"))
        if enabled and config.log_wandb:
            import wandb  # noqa: PLC0415

            id_file = folder / "wandb_id.txt"  # A resumed run continues its own charts.
            if not id_file.exists():
                write_text(id_file, secrets.token_hex(8))
            options: dict[str, Any] = {"id": id_file.read_text(encoding="utf-8"), "resume": "allow", "dir": folder}
            run = wandb.init(project=config.wandb_project or None, name=folder.name, config=asdict(config), **options)
            stack.enter_context(run)

        def track(row: Row) -> None:
            if board:
                for name, value in row.items():
                    board.add_scalar(name, value, row["epoch"])
            if run:
                run.log(row, step=int(row["epoch"]))

        yield track


def plot_curves(history: list[Row], best_epoch: int, path: Path) -> None:
    from matplotlib.figure import Figure  # noqa: PLC0415  # Only a run's end needs it.
    from matplotlib.ticker import MaxNLocator  # noqa: PLC0415

    panels = {title: lines for title, lines in _PANELS.items() if lines.keys() & history[0].keys()}
    figure = Figure(figsize=(4.6 * len(panels), 3.6), layout="constrained")
    epochs = [row["epoch"] + 1 for row in history]
    for axes, (title, lines) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for column, label in lines.items():
            if column in history[0]:
                unit = 255 if column in ("train_las_eps", "train_las_step_size") else 1
                axes.plot(epochs, [unit * row[column] for row in history], marker=".", label=label)
        axes.axvline(best_epoch + 1, color="grey", linestyle=":", label="exported epoch")
        axes.set(title=title, xlabel="Epoch")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.legend(fontsize="small")
    figure.savefig(path, dpi=110)
