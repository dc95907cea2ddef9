"""The head for images that each have any number of tags."""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import TYPE_CHECKING, Self

import numpy as np

from imagerec.data.sources.listing import Listing, label_numbers
from imagerec.models.heads.calibration import fit_scaling
from imagerec.models.heads.head import Answer, Head
from imagerec.models.heads.tag_scores import TagScores
from imagerec.nn.activations import sigmoid
from imagerec.runtime.backend import Array

if TYPE_CHECKING:
    from imagerec.onnx.graph import Graph
    from imagerec.settings.values import Settings

SCALE_SPREAD = 0.4  # How far a tag's scale is expected to lie from the common one, as a share.
POOLED_DECISIONS = 200_000  # Enough to fit the common scale.
LEAST_THRESHOLD = 0.2  # F1 alone would give a tag that cannot be learned to every image.


class SigmoidLoss:
    """Binary cross-entropy against smoothed tags, summed over the tags.

    Each tag's log-odds in the training set is added to its logit, so that a new network starts
    out knowing how rare each is. Tags are smoothed towards the same shares.
    """

    CONFIDENCE = 0.9  # For a pseudo-label, as a share of the most that smoothing leaves to a tag.

    def __init__(self, shares: Array, smoothing: float) -> None:
        self.guessing = _entropy(shares)
        # The loss on a rare tag swings from batch to batch, which must not look like divergence.
        self.chance = _entropy(shares.clip(0.25, 0.75))
        self.prior, self.kept = _log_odds(shares).astype(np.float32), 1 - smoothing
        self.spread = (smoothing * shares).astype(np.float32)

    def __call__(self, logits: Array, targets: Array) -> tuple[Array, Array]:
        z, smoothed = logits + self.prior, self.kept * targets.astype(logits.dtype) + self.spread
        loss = (np.logaddexp(0, z) - smoothed * z).sum() / len(z)
        return loss, (sigmoid(z) - smoothed) / len(z)

    def pseudo_labels(self, logits: Array) -> tuple[Array, Array]:
        z = logits + self.prior
        is_sure = sigmoid(np.abs(z).min(axis=1)) > self.CONFIDENCE * self.kept
        return is_sure, z[is_sure] > 0


@dataclass(frozen=True)
class MultiLabel(Head):
    """A target is a row of booleans, and p = sigmoid(logits × scales / temperature + offsets).

    A tag is given if its probability reaches its threshold, which is 0.5 until it is calibrated.
    An answer's probability is that of its least certain decision, for a tag or against one.
    """

    scales: list[float] = field(default_factory=list)  # Empty if all are 1.

    kind = "multi_label"

    def __post_init__(self) -> None:
        super().__post_init__()
        self._check_each_class(self.scales)

    @property
    def listed_classes(self) -> list[str]:
        return self.classes

    def known_part(self, listing: Listing) -> tuple[Listing, Counter[str]]:
        """An image with a new tag is still scored on the others."""
        known, tags = set(self.classes), _tags(listing)
        unknown = Counter(tag for own in tags for tag in own if tag not in known)
        kept = [tuple(tag for tag in own if tag in known) for own in tags]
        return replace(listing, tags=kept), unknown

    def targets(self, listing: Listing) -> Array:
        tags = _tags(listing)
        each = replace(listing, labels=[tag for own in tags for tag in own])
        rows = np.repeat(np.arange(len(tags)), np.array([len(own) for own in tags], np.intp))
        targets = np.zeros((len(tags), len(self.classes)), bool)
        targets[rows, label_numbers(each, self.classes)] = True
        return targets

    def class_counts(self, targets: Array) -> Array:
        counts: Array = targets.sum(axis=0)
        return counts

    def loss(self, targets: Array, settings: Settings) -> SigmoidLoss:
        return SigmoidLoss(_shares(targets), settings.label_smoothing)

    def for_training(self, targets: Array, settings: Settings) -> Self:
        shares = _shares(targets)
        thresholds = dict.fromkeys(self.classes, 0.5)
        return type(self)(
            self.classes, 1.0, _log_odds(shares).tolist(), shares.tolist(), thresholds
        )

    def calibrated(self, logits: Array, targets: Array) -> Self:
        """Calibrate each tag as two classes, with its scale drawn towards that of all tags."""
        shares = np.array(self.shares) if self.shares else _shares(targets)
        rows = slice(None, None, math.ceil(targets.size / POOLED_DECISIONS))
        pooled = (logits[rows] + _log_odds(shares) - _log_odds(shares.mean(keepdims=True))).ravel()
        common, _ = _fit_tag(pooled, targets[rows].ravel(), shares.mean())
        firmness = (SCALE_SPREAD * common) ** -2
        tags = zip(logits.T, targets.T, shares, strict=True)
        scales, offsets = np.array([_fit_tag(*tag, common, firmness) for tag in tags]).T
        scales = (scales / common).tolist()
        head = replace(self, temperature=1 / common, scales=scales, offsets=offsets.tolist())
        thresholds = map(_best_threshold, head.probabilities(logits).T)
        return head.with_thresholds(dict(zip(self.classes, thresholds, strict=True)))

    def probabilities(self, logits: Array) -> Array:
        return sigmoid(self._calibrated_log_odds(logits))

    def answers(self, logits: Array, top_k: int) -> list[Answer]:
        p = self.probabilities(logits)
        is_given, confidences = self._decide(p)
        rows = is_given.tolist(), confidences.tolist(), self._top(p, p, top_k), p.tolist()
        answers = []
        for given, confidence, top, stated in zip(*rows, strict=True):
            tags = tuple(compress(self.classes, given))
            each = dict(zip(self.classes, stated, strict=True))
            answers.append(Answer(";".join(tags), confidence, top, tags, each))
        return answers

    def evidence(self, logits: Array, number: int) -> Array:
        return logits[:, number]

    def scores(self, logits: Array, targets: Array) -> TagScores:
        z = self._calibrated_log_odds(logits)
        is_given, confidences = self._decide(p := sigmoid(z))
        log_likelihoods = -np.logaddexp(0, np.where(targets, -z, z)).sum(axis=1)
        columns = targets, is_given, log_likelihoods, confidences, p
        return TagScores(self.classes, self.thresholds, *columns)

    def to_onnx(self, graph: Graph, logits: str) -> str:
        slopes, offsets = self._line()
        scaled = graph.node("Mul", logits, slopes[None])
        return graph.node("Sigmoid", graph.node("Add", scaled, offsets[None]))

    def _line(self) -> tuple[Array, Array]:
        ones = np.ones(len(self.classes))
        return ones * (self.scales or 1) / self.temperature, ones * (self.offsets or 0)

    def _calibrated_log_odds(self, logits: Array) -> Array:
        slopes, offsets = self._line()
        log_odds: Array = logits * slopes + offsets
        return log_odds

    def _decide(self, probabilities: Array) -> tuple[Array, Array]:
        is_given = probabilities >= [self.thresholds.get(tag, 0.5) for tag in self.classes]
        return is_given, np.where(is_given, probabilities, 1 - probabilities).min(axis=1)


def _fit_tag(logits: Array, has_tag: Array, share: float, *prior: float) -> tuple[float, float]:
    """Return one tag's scale and offset."""
    pairs, shares = np.array([np.zeros_like(logits), logits]).T, np.array([1 - share, share])
    scale, (without, with_tag) = fit_scaling(pairs, has_tag.astype(np.intp), shares, *prior)
    return scale, math.log(share / (1 - share)) + with_tag - without


def _best_threshold(probabilities: Array) -> float:
    """F1 is highest at a threshold of half that F1, if the probabilities are calibrated.

    The F1 that they lead one to expect varies less than the F1 measured on a few images.
    """
    right = np.sort(probabilities)[::-1].cumsum()
    f1 = 2 * right / (np.arange(1, len(right) + 1) + right[-1])
    return round(max(float(f1.max()) / 2, LEAST_THRESHOLD), 3)


def _tags(listing: Listing) -> list[tuple[str, ...]]:
    return [(label,) for label in listing.labels] if listing.tags is None else listing.tags


def _shares(targets: Array) -> Array:
    """Half an image more on each side keeps the odds finite."""
    shares: Array = (targets.sum(axis=0) + 0.5) / (len(targets) + 1)
    return shares


def _log_odds(p: Array) -> Array:
    log_odds: Array = np.log(p / (1 - p))
    return log_odds


def _entropy(shares: Array) -> float:
    return float(-shares @ np.log(shares) - (1 - shares) @ np.log(1 - shares))
