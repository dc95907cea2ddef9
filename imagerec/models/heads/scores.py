"""How well predictions match labels."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imagerec.runtime.backend import Array

CALIBRATION_BANDS = 15


class ClassScores(NamedTuple):
    precision: float
    recall: float
    f1: float
    support: int
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]


@dataclass(frozen=True)
class Scores:
    """An entry for each image: its class and the predicted one, with log p and p of these."""

    class_names: list[str]
    labels: Array
    predicted: Array
    log_likelihoods: Array
    confidences: Array

    @staticmethod
    def of(class_names: list[str], labels: Array, log_probabilities: Array) -> "Scores":
        log_likelihoods = log_probabilities[np.arange(len(labels)), labels]
        predicted, confidences = log_probabilities.argmax(1), np.exp(log_probabilities.max(1))
        return Scores(class_names, labels, predicted, log_likelihoods, confidences)

    @staticmethod
    def joined(parts: Sequence["Scores"]) -> "Scores":
        class_names, *columns = zip(*(vars(part).values() for part in parts), strict=True)
        return Scores(class_names[0], *map(np.concatenate, columns))

    def record(self) -> dict[str, float]:
        """Return the figures that a checkpoint keeps of its validation."""
        return {
            "val_loss": self.loss,
            "val_accuracy": self.accuracy,
            "val_balanced_accuracy": self.balanced_accuracy,
        }

    @property
    def is_right(self) -> Array:
        is_right: Array = self.labels == self.predicted
        return is_right

    @property
    def images(self) -> int:
        return len(self.labels)

    @property
    def accuracy(self) -> float:
        return float(self.is_right.mean())

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        return interval(int(self.is_right.sum()), self.images)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have images."""
        recalls = [scores.recall for scores in self.classes.values() if scores.support]
        return sum(recalls) / len(recalls)

    @property
    def baseline(self) -> float:
        """The accuracy of always guessing the largest class."""
        return float(np.bincount(self.labels).max() / self.images)

    @property
    def loss(self) -> float:
        return float(-self.log_likelihoods.mean())

    @property
    def calibration(self) -> tuple[Array, Array, Array]:
        """Mean confidence, accuracy and image count, for each filled band of confidence."""
        bands = (self.confidences * CALIBRATION_BANDS).astype(int).clip(max=CALIBRATION_BANDS - 1)
        counts = np.bincount(bands)
        stated, right = (
            np.bincount(bands, weights)[counts > 0] / counts[counts > 0]
            for weights in (self.confidences, self.is_right)
        )
        return stated, right, counts[counts > 0]

    @property
    def calibration_error(self) -> float:
        """The expected gap between the stated probability and the share that is right."""
        stated, right, counts = self.calibration
        return float(np.average(np.abs(stated - right), weights=counts))

    @property
    def confusion(self) -> Array:
        """Counts, with a row for each true class and a column for each predicted one."""
        count = len(self.class_names)
        cells = np.bincount(self.labels * count + self.predicted, minlength=count * count)
        return cells.reshape(count, count)

    @property
    def classes(self) -> dict[str, ClassScores]:
        """A ratio with nothing to divide by is 0."""
        counted = (self.labels[self.is_right], self.predicted, self.labels)
        counts = (np.bincount(one, minlength=len(self.class_names)).tolist() for one in counted)
        return {
            name: ClassScores(
                precision=right / max(guessed, 1),
                recall=right / max(support, 1),
                f1=2 * right / max(guessed + support, 1),
                support=support,
                precision_interval=interval(right, guessed),
                recall_interval=interval(right, support),
            )
            for name, right, guessed, support in zip(self.class_names, *counts, strict=True)
        }

    def confused_pairs(self, most: int) -> list[tuple[str, str, int]]:
        """Return the commonest mistakes: the true class, the predicted one, and how often."""
        wrong = self.labels != self.predicted
        pairs = Counter(
            zip(self.labels[wrong].tolist(), self.predicted[wrong].tolist(), strict=True)
        )
        names = self.class_names
        return [(names[true], names[said], n) for (true, said), n in pairs.most_common(most)]


def interval(successes: int, count: int) -> tuple[float, float]:
    """Return Wilson's 95% confidence interval for the share of successes."""
    if not count:
        return 0.0, 1.0
    share, spread = successes / count, 1.959964**2 / count
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return max(0.0, centre - half), min(1.0, centre + half)
