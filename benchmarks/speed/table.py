"""The results as the manual shows them."""

from statistics import median
from typing import Any, NamedTuple


class Row(NamedTuple):
    """With `faster`, the ratio is their time over ours and should reach `target`. Without, ours over theirs."""

    work: str
    against: str
    group: str
    ours: str
    theirs: str
    precisions: str  # "fast" stands for the default on the machine.
    target: float | None
    faster: bool = True


ROWS = (
    Row("FPCM on four maps, 5 times", "Complex FFT", "fpcm", "ours.fpcm_layers", "plain.fpcm_layers", "fast / fp32", 8),
    Row("6 plain training steps", "The twin", "step", "ours.step", "ours.twin_step", "fast / fast", 1.05, False),
    Row("PGD-10 step", "The twin", "pgd", "ours.pgd", "ours.twin_pgd", "fast / fast", None, False),
    Row("PGD-10 step", "The fastest peer", "pgd", "ours.pgd", "peers.fastest", "fast / fp32", 2.5),
    Row("PGD-10 step", "A channels_last loop", "pgd", "ours.pgd", "plain.pgd", "fast / fast", 1.2),
    Row("TRADES-AWP step", "A transcription", "trades_awp", "ours.trades_awp", "plain.trades_awp", "fast / fp32", 2.5),
    Row("LAS step between policy updates", "A transcription", "las", "ours.las", "plain.las", "fast / fp32", 2.5),
    Row("`--attack apgd`", "pyautoattack", "apgd", "ours.apgd", "peers.apgd", "fp32 / fp32", 1),
    Row("`--attack autoattack`", "pyautoattack", "autoattack", "ours.autoattack", "peers.autoattack", "fp32 / fp32", 1),
    Row(
        "`--attack screen`, 3 targets",
        "Its two APGDs, 9 targets",
        "apgd",
        "ours.screen",
        "peers.apgd",
        "fast / fp32",
        2.5,
    ),
    Row(
        "`glp_resnet18`, 80 images",
        "Its backbone",
        "glp",
        "ours.glp_resnet18",
        "ours.resnet18",
        "fp32 / fp32",
        1.25,
        False,
    ),
    Row(
        "`glp_inception_v3`, 32 images",
        "Its backbone",
        "glp",
        "ours.glp_inception_v3",
        "ours.inception_v3",
        "fp32 / fp32",
        1.1,
        False,
    ),
    Row("`import timm, timm_freq`", "`import timm`", "import", "both", "timm", "", 1.05, False),
)

# ResNet-18 at 32 px has 555.4 million multiply-adds. Ten attack steps take two passes each, and the update three.
_PGD_STEP_FLOP = 2 * 555.4e6 * 128 * (10 * 2 + 3)
_MATRIX_FLOP = 10 * 2 * 4096**3


def _line(row: Row, results: dict[str, Any]) -> str:
    sides = results[row.group][row.ours], results[row.group][row.theirs]
    ratios = [(b["seconds"] / a["seconds"]) ** (1 if row.faster else -1) for a, b in zip(*sides, strict=True)]
    ratio, target = median(ratios), ""
    if row.target:
        met = ratio >= row.target if row.faster else ratio <= row.target
        target = f"{'≥' if row.faster else '≤'} {row.target:g}, {'met' if met else '**missed**'}"
    rounds = "" if len(ratios) == 5 else f"; {len(ratios)} rounds"
    spread = "one round" if len(ratios) == 1 else f"{min(ratios):.2f} to {max(ratios):.2f}{rounds}"
    cells = (
        row.work,
        row.against,
        " / ".join(f"{median(run['seconds'] for run in side):.4g}" for side in sides),
        f"{ratio:.2f}× {'as fast' if row.faster else 'the time'} ({spread})",  # noqa: RUF001
        target,
        row.precisions.replace("fast", results["setup"]["precision"]),
        " / ".join(f"{side[-1]['peak_mb']:,}" for side in sides if "peak_mb" in side[-1]),
    )
    return f"| {' | '.join(cells)} |"


def render(results: dict[str, Any]) -> str:
    lines = ["| Work | Against | Seconds | Ratio (range) | Target | Precision | Peak MB |", "|---" * 7 + "|"]
    lines += [*(_line(row, results) for row in ROWS if row.group in results), ""]
    if pgd := results.get("pgd"):
        step, product = (median(run["seconds"] for run in pgd[side]) for side in ("ours.pgd", "ours.matrix_product"))
        rate, limit = _PGD_STEP_FLOP / step / 1e9, _MATRIX_FLOP / product / 1e9
        trial = ", ".join(f"{name.removeprefix('peers.')} {seconds:.1f} s" for name, seconds in pgd["trial"].items())
        lines += [
            f"- The PGD-10 step trains {128 / step:.1f} images/s. Counted as direct convolutions, that is "
            f"{rate:.0f} GFLOP/s, or {rate / limit:.0%} of the {limit:.0f} that a large "
            f"{results['setup']['precision']} matrix product reaches.",
            f"- One step of each peer: {trial}.",
        ]
    for group in ("apgd", "autoattack"):
        if group in results:
            counts = (
                f"{side} {', '.join(str(run['survivors']) for run in runs)}" for side, runs in results[group].items()
            )
            lines.append(
                f"- Survivors of 32, by seed: {'; '.join(counts)}.".replace("peers.", "pyautoattack's ").replace(
                    "ours.", "our "
                )
            )
    return "\n".join(lines)
