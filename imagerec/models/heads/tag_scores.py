"""Scores for any number of tags an image."""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np

from imagerec.models.heads.scores import Labels, Metric, Scores
from imagerec.runtime.backend import Array


@dataclass(frozen=True)
class TagScores(Scores):
    """`labels`, `predicted` and `probabilities` have the shape (images, tags)."""

    probabilities: Array

    @property
    def metrics(self) -> list[Metric]:
        return [
            Metric("mean_average_precision", "Mean average precision", "at any threshold"),
            Metric("micro_f1", "Micro F1", "over all tags together"),
            Metric("macro_f1", "Macro F1", "the mean F1 of the tags"),
            Metric("accuracy", "Accuracy with every tag right"),
            Metric("baseline", "Commonest set of tags", "the accuracy of always guessing it"),
        ]

    def record(self) -> dict[str, float]:
        """It has no balanced accuracy, so early stopping goes by the loss, at any threshold."""
        keys = "loss", "accuracy", "mean_average_precision", "micro_f1", "macro_f1"
        return {f"val_{key}": getattr(self, key) for key in keys}

    def names(self, encoded: Array) -> list[Labels]:
        return [tuple(compress(self.class_names, row)) for row in encoded.tolist()]

    @property
    def mean_average_precision(self) -> float:
        """The mean over the tags that have images."""
        return _mean(list(self.average_precisions.values()))

    @property
    def micro_f1(self) -> float:
        both = (self.labels & self.predicted).sum()
        return float(2 * both / max(self.labels.sum() + self.predicted.sum(), 1))

    @property
    def macro_f1(self) -> float:
        """The mean over the tags that have images or were given."""
        return _mean([tag.f1 for tag in self.classes.values() if tag.support or tag.answers])

    @property
    def balanced_accuracy(self) -> float:
        """The mean share that is right, over each tag's images with it and those without it."""
        sides = np.array([self.labels, ~self.labels])
        counts, right = sides.sum(axis=1), (sides & (self.labels == self.predicted)).sum(axis=1)
        return float(np.mean(right[counts > 0] / counts[counts > 0]))

    @property
    def disputes(self) -> tuple[Array, Array]:
        """An image's most confident wrong tag, whether missed or added, stands for it."""
        errors = np.abs(self.labels - self.probabilities) * (self.labels != self.predicted)
        return 1 - errors.max(axis=1), errors.max(axis=1)

    @property
    def given(self) -> tuple[Array, Array, Array]:
        places = np.nonzero(self.predicted)
        return places[1], self.probabilities[places], self.labels[places]

    @property
    def supports(self) -> Array:
        supports: Array = self.labels.sum(axis=0)
        return supports

    @cached_property
    def average_precisions(self) -> dict[str, float]:
        columns = zip(self.class_names, self.probabilities.T, self.labels.T, strict=True)
        return {name: average_precision(p, has) for name, p, has in columns if has.any()}


def average_precision(probabilities: Array, has_tag: Array) -> float:
    """Return the mean precision, with each tagged image's probability in turn as the threshold."""
    tagged, every = np.sort(-probabilities[has_tag]), np.sort(-probabilities)
    right, given = (np.searchsorted(one, tagged, "right") for one in (tagged, every))
    return float(np.mean(right / given))


def _mean(values: list[float]) -> float:
    return sum(values) / max(len(values), 1)
