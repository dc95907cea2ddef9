"""Conditions that a model must meet in CI."""

from dataclasses import dataclass

from imagerec.config import PROPORTION, read_value
from imagerec.report.metrics import Scores


@dataclass(frozen=True)
class Gates:
    min_accuracy: float | None = None

    def __post_init__(self) -> None:
        if self.min_accuracy is not None:
            read_value("min_accuracy", PROPORTION, self.min_accuracy)

    def __bool__(self) -> bool:
        return any(value is not None for value in vars(self).values())

    def missed(self, scores: Scores) -> list[str]:
        """Return a sentence for each gate that the scores miss."""
        missed = []
        if self.min_accuracy is not None and scores.accuracy < self.min_accuracy:
            missed.append(f"Accuracy {scores.accuracy:.4f} is below {self.min_accuracy:g}.")
        elif self.min_accuracy is not None and scores.accuracy <= scores.baseline:
            missed.append(
                f"Accuracy {scores.accuracy:.4f} is no better than always guessing the largest"
                f" class, which scores {scores.baseline:.4f}."
            )
        return missed
