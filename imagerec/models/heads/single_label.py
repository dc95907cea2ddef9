"""The head for images that each belong to exactly one class."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np

from imagerec.data.sources.listing import Listing, label_numbers
from imagerec.models.heads.calibration import fit_scaling
from imagerec.models.heads.head import Answer, Head
from imagerec.models.heads.label_scores import LabelScores
from imagerec.nn.losses import cross_entropy, log_softmax
from imagerec.runtime.backend import Array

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
        frequencies = _shares(counts).astype(np.float32)
        self.chance = math.log(len(counts))
        self.guessing = float(-frequencies @ np.log(frequencies))
        prior = frequencies if balance else np.full(len(counts), 1 / len(counts), np.float32)
        self.log_prior, self.spread, self.kept = np.log(prior), smoothing * prior, 1 - smoothing

    def __call__(self, logits: Array, targets: Array) -> tuple[Array, Array]:
        smoothed = self.spread.astype(logits.dtype)[None].repeat(len(targets), axis=0)
        smoothed[np.arange(len(targets)), targets] += self.kept
        return cross_entropy(logits + self.log_prior, smoothed)

    def pseudo_labels(self, logits: Array) -> tuple[Array, Array]:
        is_sure = log_softmax(logits).max(axis=1) > math.log(self.CONFIDENCE * self.kept)
        return is_sure, logits[is_sure].argmax(axis=1)


@dataclass(frozen=True)
class SingleLabel(Head):
    """A target is a class's number, and p = softmax(logits / temperature + offsets).

    The label is the largest logit. After balanced training, that is the best choice if all classes
    matter equally, so a rare class is often the label without being the likeliest.
    """

    is_balanced: bool = True  # Was it trained so that the logits favour no class for being common?

    kind = "single_label"

    def known_part(self, listing: Listing) -> tuple[Listing, Counter[str]]:
        known = set(self.classes)
        if not (unknown := Counter(label for label in listing.labels if label not in known)):
            return listing, unknown
        return listing.only([label in known for label in listing.labels]), unknown

    def targets(self, listing: Listing) -> Array:
        return label_numbers(listing, self.classes)

    def class_counts(self, targets: Array) -> Array:
        return np.bincount(targets, minlength=len(self.classes))

    def loss(self, targets: Array, settings: Settings) -> SoftmaxLoss:
        return SoftmaxLoss(self.class_counts(targets), settings.label_smoothing, settings.balance)

    def for_training(self, targets: Array, settings: Settings) -> Self:
        shares = _shares(self.class_counts(targets))
        offsets = np.log(shares).tolist() if settings.balance else []
        return type(self)(self.classes, 1.0, offsets, shares.tolist(), {}, settings.balance)

    def calibrated(self, logits: Array, targets: Array) -> Self:
        shares = np.array(self.shares) if self.shares else _shares(self.class_counts(targets))
        lean = np.zeros_like(shares) if self.is_balanced else np.log(shares)
        scale, corrections = fit_scaling(logits - lean.astype(logits.dtype), targets, shares)
        offsets = np.log(shares) + corrections - scale * lean
        return replace(self, temperature=1 / scale, offsets=(offsets - offsets.max()).tolist())

    def probabilities(self, logits: Array) -> Array:
        probabilities: Array = np.exp(self._log_probabilities(logits))
        return probabilities

    def answers(self, logits: Array, top_k: int) -> list[Answer]:
        tops = self._top(self._ranks(logits), self.probabilities(logits), top_k)
        return [Answer(*top[0], top, (top[0].label,), None) for top in tops]

    def evidence(self, logits: Array, number: int) -> Array:
        lead: Array = logits[:, number] - logits.mean(axis=1)
        return lead

    def scores(self, logits: Array, targets: Array) -> LabelScores:
        predicted, log_p = self._ranks(logits).argmax(axis=1), self._log_probabilities(logits)
        rows = np.arange(len(targets))
        stated = log_p[rows, targets], np.exp(log_p[rows, predicted])
        return LabelScores(self.classes, self.thresholds, targets, predicted, *stated)

    def to_onnx(self, graph: Graph, logits: str) -> str:
        """Classes that are likelier than the label are capped, so that it is the largest output."""
        node, scaled = graph.node, graph.node("Div", logits, self.temperature)
        if not self.offsets:
            return node("Softmax", scaled, axis=1)
        p = node("Softmax", node("Add", scaled, np.array([self.offsets])), axis=1)
        # This is 0 for the label, and -1 for the other classes.
        behind = node("Sign", node("Sub", logits, node("ReduceMax", logits, axes=[1])))
        label_p = node("ReduceMax", node("Mul", p, node("Add", behind, 1.0)), axes=[1])
        return node("Min", p, node("Mul", node("Add", node("Mul", behind, 1e-6), 1.0), label_p))

    def _log_probabilities(self, logits: Array) -> Array:
        return log_softmax(logits.astype(np.float64) / self.temperature + (self.offsets or 0))

    def _ranks(self, logits: Array) -> Array:
        """Put classes that reach their thresholds first, and those that fall short last."""
        if not self.thresholds:
            return logits
        columns = [self.classes.index(name) for name in self.thresholds]
        is_reached = self.probabilities(logits)[:, columns] >= list(self.thresholds.values())
        ranks = logits.astype(np.float64)
        ranks[:, columns] += np.where(is_reached, 1, -1) * (np.ptp(ranks, axis=1)[:, None] + 1)
        return ranks


def _shares(counts: Array) -> Array:
    """A class without images counts as having one."""
    shares: Array = np.maximum(counts, 1) / np.maximum(counts, 1).sum()
    return shares
