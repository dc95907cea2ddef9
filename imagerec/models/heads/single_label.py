"""The head for images that each belong to exactly one class."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

from imagerec.data.sources.listing import Listing, label_numbers
from imagerec.models.heads.calibration import fit_temperature
from imagerec.models.heads.head import Answer, Guess, Head
from imagerec.models.heads.scores import Scores
from imagerec.nn.losses import cross_entropy, log_softmax
from imagerec.runtime.backend import Array, xp

if TYPE_CHECKING:
    from imagerec.onnx.graph import Graph
    from imagerec.settings.values import Settings


class SoftmaxLoss:
    """Softmax cross-entropy against smoothed labels.

    With `balance`, the log of each class's frequency is added to its logit in training only. The
    network then need not learn which classes are common, and so does not favour them (Menon et
    al., 2021). Labels are smoothed towards the same frequencies: an even spread would look like
    evidence for the rare classes.
    """

    CONFIDENCE = 0.9  # For a pseudo-label, as a share of the most that smoothing leaves to a class.

    def __init__(self, counts: Array, smoothing: float, balance: bool) -> None:
        counts = xp.maximum(counts, 1)
        frequencies = (counts / counts.sum()).astype(xp.float32)
        self.chance = math.log(len(counts))
        self.guessing = float(-frequencies @ xp.log(frequencies))
        prior = frequencies if balance else xp.full(len(counts), 1 / len(counts), xp.float32)
        self.log_prior, self.spread, self.kept = xp.log(prior), smoothing * prior, 1 - smoothing

    def __call__(self, logits: Array, targets: Array) -> tuple[Array, Array]:
        smoothed = self.spread.astype(logits.dtype)[None].repeat(len(targets), axis=0)
        smoothed[xp.arange(len(targets)), targets] += self.kept
        return cross_entropy(logits + self.log_prior, smoothed)

    def pseudo_labels(self, logits: Array) -> tuple[Array, Array]:
        is_sure = log_softmax(logits).max(axis=1) > math.log(self.CONFIDENCE * self.kept)
        return is_sure, logits[is_sure].argmax(axis=1)


@dataclass(frozen=True)
class SingleLabel(Head):
    """A target is a class's number, and p = softmax(logits / temperature)."""

    temperature: float = 1.0

    kind = "single_label"

    def __post_init__(self) -> None:
        if not 0 < self.temperature < math.inf:
            raise ValueError("its temperature is not a positive number")

    def targets(self, listing: Listing) -> Array:
        return label_numbers(listing, self.classes)

    def class_counts(self, targets: Array) -> Array:
        return xp.bincount(targets, minlength=len(self.classes))

    def loss(self, targets: Array, settings: "Settings") -> SoftmaxLoss:
        return SoftmaxLoss(self.class_counts(targets), settings.label_smoothing, settings.balance)

    def calibrated(self, logits: Array, targets: Array) -> Self:
        return replace(self, temperature=fit_temperature(logits, targets))

    def probabilities(self, logits: Array) -> Array:
        probabilities: Array = xp.exp(self._log_probabilities(logits))
        return probabilities

    def answers(self, logits: Array, top_k: int, min_confidence: float) -> list[Answer]:
        best = _largest(logits, top_k)
        probabilities = self.probabilities(logits)[xp.arange(len(best))[:, None], best]
        answers = []
        for numbers, shares in zip(best.tolist(), probabilities.tolist(), strict=True):
            top = tuple(map(Guess, map(self.classes.__getitem__, numbers), shares))
            label, probability = top[0]
            answers.append(
                Answer(label if probability >= min_confidence else None, probability, top)
            )
        return answers

    def scores(self, logits: Array, targets: Array) -> Scores:
        return Scores.of(self.classes, targets, self._log_probabilities(logits))

    def to_onnx(self, graph: "Graph", logits: str) -> str:
        return graph.node("Softmax", graph.node("Div", logits, self.temperature), axis=1)

    def _log_probabilities(self, logits: Array) -> Array:
        return log_softmax(logits.astype(xp.float64) / self.temperature)


def _largest(logits: Array, count: int) -> Array:
    """Pick each row's classes one by one: sorting a thousand takes longer than the network does."""
    best = xp.empty((len(logits), min(count, logits.shape[1])), xp.intp)
    best[:, 0] = logits.argmax(axis=1)
    left, rows = logits.copy() if count > 1 else logits, xp.arange(len(logits))
    for place in range(1, best.shape[1]):
        left[rows, best[:, place - 1]] = -xp.inf
        best[:, place] = left.argmax(axis=1)
    return best
