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

    def add_epoch(self, steps: int, *, img_size: int, clean: float, robust: float | None, lr: float) -> Row:
        """Close an epoch of `steps` steps with its held-out scores, and return its row."""
        row = {
            "epoch": len(self.history),
            "img_size": img_size,
            **{f"train_{name}": round(total / steps, 5) for name, total in self.sums.items()},
            "eval_top1": clean,
            **({} if robust is None else {"eval_robust_top1": robust}),
            "lr": lr,
            "train_seconds": round(self.seconds, 1),
        }
        self.history.append(row)
        self.sums, self.seconds = {}, 0.0
        return row

    def guesses(self, epoch: int, majority_share: float) -> bool:
        """Whether the epoch does no better than always naming the commonest class, which no attack can change."""
        return self.history[epoch]["eval_top1"] <= majority_share

    def collapsed(self, epoch: int, majority_share: float) -> bool:
        """Whether PGD accuracy has fallen below a third of an earlier epoch's, where that was at least 20%."""
        scores = [row["eval_robust_top1"] for row in self.history]
        peak = max((scores[other] for other in range(epoch) if not self.guesses(other, majority_share)), default=0)
        return peak >= 20 and scores[epoch] < peak / 3

    def ranking(self, metric: str, majority_share: float, *, first_full: int, adversarial: bool) -> list[int]:
        """The epochs from the highest `metric` down, the later one first on a tie.

        A collapsed epoch is left out. Those before `first_full` rank below the rest, guessing ones below their peers.
        """

        def merit(epoch: int) -> tuple[float, ...]:
            learned = not self.guesses(epoch, majority_share)
            return epoch >= first_full, learned, self.history[epoch][f"eval_{metric}"], epoch

        epochs = range(len(self.history))
        kept = [epoch for epoch in epochs if not (adversarial and self.collapsed(epoch, majority_share))]
        return sorted(kept, key=merit, reverse=True)
