"""How far a run is, and which of its epochs is the best."""

from dataclasses import dataclass, field

Row = dict[str, float]


@dataclass
class Progress:
    """`sums` adds up each step's metrics over the current epoch, and `history` has a row for each finished one."""

    step: int = 0
    sums: Row = field(default_factory=dict)
    seconds: float = 0.0
    history: list[Row] = field(default_factory=list)

    def add_step(self, metrics: Row) -> None:
        self.step += 1
        self.sums = {name: self.sums.get(name, 0.0) + value for name, value in metrics.items()}

    def add_epoch(self, steps: int, *, img_size: int, clean: float, robust: float, lr: float) -> Row:
        """Close an epoch of `steps` steps with its held-out scores, and return its row."""
        row = {
            "epoch": len(self.history),
            "img_size": img_size,
            **{f"train_{name}": round(total / steps, 5) for name, total in self.sums.items()},
            "eval_top1": clean,
            "eval_robust_top1": robust,
            "lr": lr,
            "train_seconds": round(self.seconds, 1),
        }
        self.history.append(row)
        self.sums, self.seconds = {}, 0.0
        return row

    def collapsed(self, epoch: int) -> bool:
        """Whether PGD accuracy has fallen below a third of an earlier epoch's, where that was at least 20%."""
        scores = [row["eval_robust_top1"] for row in self.history[: epoch + 1]]
        return max(scores) >= 20 and scores[-1] < max(scores) / 3

    def ranking(self, metric: str, *, first_full_size: int, adversarial: bool) -> list[int]:
        """The epochs from the highest `metric` down, the later one first on a tie.

        A collapsed epoch is left out, and a score at a smaller size stands only until there is one at full size.
        """
        epochs = [epoch for epoch in range(len(self.history)) if not (adversarial and self.collapsed(epoch))]
        return sorted(epochs, key=lambda epoch: (epoch >= first_full_size, self.history[epoch][f"eval_{metric}"]))[::-1]
