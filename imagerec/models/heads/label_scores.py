"""Scores for one class an image."""

from dataclasses import dataclass

import numpy as np

from imagerec.models.heads.scores import Labels, Metric, Scores, TradeOff
from imagerec.runtime.backend import Array

THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.8, 0.9, 0.95, 0.99)


@dataclass(frozen=True)
class LabelScores(Scores):
    """`labels` and `predicted` hold classes' numbers."""

    @property
    def metrics(self) -> list[Metric]:
        roc = Metric("roc_auc", "Area under the ROC curve", "0.5 is chance", ".3f")
        return [
            Metric("accuracy", "Accuracy"),
            Metric("balanced_accuracy", "Balanced accuracy", "the mean recall of the classes"),
            Metric("baseline", "Largest class", "the score of always guessing it"),
            *([] if self.roc_auc is None else [roc]),
        ]

    def record(self) -> dict[str, float]:
        return {
            "val_loss": self.loss,
            "val_accuracy": self.accuracy,
            "val_balanced_accuracy": self.balanced_accuracy,
        }

    def names(self, encoded: Array) -> list[Labels]:
        return [(self.class_names[number],) for number in encoded.tolist()]

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have images."""
        counts = np.bincount(self.labels)
        return float(
            np.mean(np.bincount(self.labels, self.is_right)[counts > 0] / counts[counts > 0])
        )

    @property
    def disputes(self) -> tuple[Array, Array]:
        return np.exp(self.log_likelihoods), self.confidences

    @property
    def given(self) -> tuple[Array, Array, Array]:
        return self.predicted, self.confidences, self.is_right

    @property
    def supports(self) -> Array:
        return np.bincount(self.labels, minlength=len(self.class_names))

    @property
    def confusion(self) -> Array:
        count = len(self.class_names)
        cells = np.bincount(self.labels * count + self.predicted, minlength=count * count)
        return cells.reshape(count, count)

    @property
    def roc_auc(self) -> float | None:
        """With two classes, how often an image of one outranks an image of the other."""
        if not (sought := self._sought()):
            return None
        _, own, other = sought
        # A tie counts half.
        below = np.searchsorted(other, own, "left") + np.searchsorted(other, own, "right")
        return float(below.mean() / 2 / len(other))

    @property
    def trade_offs(self) -> list[TradeOff]:
        """With two classes, the misses and false alarms at several thresholds."""
        if not (sought := self._sought()):
            return []
        name, own, other = sought
        return [
            TradeOff(name, least, int((own < least).sum()), int((other >= least).sum()))
            for least in sorted({*THRESHOLDS, self.thresholds.get(name, 0.5)})
        ]

    def _sought(self) -> tuple[str, Array, Array] | None:
        """Pick the class that has a threshold, or else the rarer of two.

        Return it with its sorted probabilities, on its own images and on the others.
        """
        if len(self.class_names) != 2 or not self.supports.all():
            return None
        name = next(iter(self.thresholds), self.class_names[self.supports.argmin()])
        is_own, log_p = self.labels == self.class_names.index(name), self.log_likelihoods
        return name, np.sort(np.exp(log_p[is_own])), np.sort(-np.expm1(log_p[~is_own]))
