"""What the experiments' reports share. A mask is a string with a 1 for every image that is classified correctly."""

import statistics
from collections.abc import Sequence


def share(mask: str) -> float:
    return 100 * mask.count("1") / len(mask)


def signed_interval(mean: float, half_width: float) -> str:
    return f"{mean:+.1f} ({mean - half_width:+.1f} to {mean + half_width:+.1f})"


def paired_gain(ours: str, theirs: str) -> str:
    """One mask's accuracy less another's, on the same images, with a normal 95% interval."""
    changes = [100 * (int(one) - int(other)) for one, other in zip(ours, theirs, strict=True)]
    return signed_interval(statistics.mean(changes), 1.96 * statistics.stdev(changes) / len(changes) ** 0.5)


def table(*rows: Sequence[str]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in rows]
    return "\n".join([lines[0], "|---" * len(rows[0]) + "|", *lines[1:]])
