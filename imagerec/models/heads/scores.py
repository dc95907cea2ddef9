"""How well answers match labels: what every head's scores have in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from imagerec.runtime.backend import Array

CALIBRATION_BANDS = 15
FULL_WEIGHT_ANSWERS = 20  # A class with fewer answers has less say in the calibration error.
MIN_CONFIDENCES = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)

Labels = tuple[str, ...]  # Those of one image.


class Metric(NamedTuple):
    key: str  # The attribute of the scores that holds it, and its name in JSON.
    title: str
    meaning: str = ""
    format: str = ".1%"


class ClassScores(NamedTuple):
    precision: float
    recall: float
    f1: float
    support: int
    precision_interval: tuple[float, float]
    recall_interval: tuple[float, float]
    answers: int  # Images that were given this class.
    mean_probability: float | None  # Of those answers. If it is honest, it is near the precision.
    calibration_error: float | None  # How far it is from the precision.
    threshold: float | None
    average_precision: float | None


class Coverage(NamedTuple):
    """What `--min-confidence` would do."""

    min_confidence: float
    answered: float  # The share of the images.
    accuracy: float | None  # Among those.


class TradeOff(NamedTuple):
    """What `--threshold` would do."""

    label: str
    threshold: float
    misses: int  # Images of this class that would get the other label.
    false_alarms: int  # Images of the other class that would get this one.


@dataclass(frozen=True)
class Scores(ABC):
    """Each array has an entry or a row for each image."""

    class_names: list[str]
    thresholds: dict[str, float]
    labels: Array  # The true ones and the given ones, as the head encodes them.
    predicted: Array
    log_likelihoods: Array  # Of the true labels.
    confidences: Array  # The probabilities that `predict` states.

    @staticmethod
    def joined(parts: Sequence[Scores]) -> Scores:
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in (field.name for field in fields(parts[0]))
            if isinstance(getattr(parts[0], name), np.ndarray)
        }
        return replace(parts[0], **arrays)

    @property
    @abstractmethod
    def metrics(self) -> list[Metric]:
        """The overall figures to show, the most telling first."""

    @abstractmethod
    def record(self) -> dict[str, float]:
        """Return the figures that a checkpoint keeps of its validation."""

    @abstractmethod
    def names(self, encoded: Array) -> list[Labels]:
        """Decode rows of `labels` or `predicted`."""

    @property
    @abstractmethod
    def balanced_accuracy(self) -> float:
        """An accuracy in which rare classes count as much as common ones."""

    @property
    @abstractmethod
    def disputes(self) -> tuple[Array, Array]:
        """For a wrong answer, the probability of the label, and of what was said in its place."""

    @property
    @abstractmethod
    def given(self) -> tuple[Array, Array, Array]:
        """For each label that was given: its class, its probability, and whether it is right."""

    @property
    @abstractmethod
    def supports(self) -> Array:
        """The number of images of each class."""

    @property
    def average_precisions(self) -> dict[str, float]:
        return {}

    @property
    def confusion(self) -> Array | None:
        """Counts, with a row for each true class and a column for each predicted one."""
        return None

    @property
    def trade_offs(self) -> list[TradeOff]:
        return []

    @property
    def images(self) -> int:
        return len(self.labels)

    @property
    def is_right(self) -> Array:
        """An image is right only if all its labels are."""
        is_right: Array = (self.labels == self.predicted).reshape(self.images, -1).all(axis=1)
        return is_right

    @property
    def accuracy(self) -> float:
        return float(self.is_right.mean())

    @property
    def accuracy_interval(self) -> tuple[float, float]:
        return interval(int(self.is_right.sum()), self.images)

    @property
    def baseline(self) -> float:
        """The accuracy of always giving the commonest answer."""
        return float(np.unique(self.labels, axis=0, return_counts=True)[1].max() / self.images)

    @property
    def loss(self) -> float:
        return float(-self.log_likelihoods.mean())

    @property
    def coverage(self) -> list[Coverage]:
        answered = [self.is_right[self.confidences >= least] for least in MIN_CONFIDENCES]
        return [
            Coverage(least, len(right) / self.images, float(right.mean()) if len(right) else None)
            for least, right in zip(MIN_CONFIDENCES, answered, strict=True)
        ]

    @property
    def calibration(self) -> tuple[Array, Array, Array]:
        """Mean probability, share that is right, and weight, for each filled band of probability.

        Each class's answers have the same total weight, so that a common one hides no other.
        """
        classes, stated, is_right = self.given
        weights = 1 / np.bincount(classes).clip(FULL_WEIGHT_ANSWERS)[classes]
        bands = (stated * CALIBRATION_BANDS).astype(int).clip(max=CALIBRATION_BANDS - 1)
        sums = np.array([np.bincount(bands, weights * one) for one in (stated, is_right, 1)])
        stated, right, totals = sums[:, sums[2] > 0]
        return stated / totals, right / totals, totals / totals.sum()

    @property
    def calibration_error(self) -> float:
        """The expected gap between the stated probability and the share that is right."""
        stated, right, weights = self.calibration
        return float(np.abs(stated - right) @ weights)

    @cached_property
    def classes(self) -> dict[str, ClassScores]:
        """A precision, recall or F1 with nothing to divide by is 0."""
        given, stated, is_right = self.given
        count, average_precisions = len(self.class_names), self.average_precisions
        sums = (
            np.bincount(given[is_right], minlength=count).tolist(),
            np.bincount(given, minlength=count).tolist(),
            np.bincount(given, stated, minlength=count).tolist(),
            self.supports.tolist(),
        )
        return {
            name: ClassScores(
                precision=right / max(answers, 1),
                recall=right / max(support, 1),
                f1=2 * right / max(answers + support, 1),
                support=support,
                precision_interval=interval(right, answers),
                recall_interval=interval(right, support),
                answers=answers,
                mean_probability=expected / answers if answers else None,
                calibration_error=abs(expected - right) / answers if answers else None,
                threshold=self.thresholds.get(name),
                average_precision=average_precisions.get(name),
            )
            for name, right, answers, expected, support in zip(self.class_names, *sums, strict=True)
        }


def interval(successes: int, count: int) -> tuple[float, float]:
    """Return Wilson's 95% confidence interval for the share of successes."""
    if not count:
        return 0.0, 1.0
    share, spread = successes / count, 1.959964**2 / count
    centre = (share + spread / 2) / (1 + spread)
    half = math.sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return max(0.0, centre - half), min(1.0, centre + half)
