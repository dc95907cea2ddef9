"""What a classifier's training images looked like, so that it can say when an image does not.

Clusters of the training images' features become balls, just large enough to hold nearly all new
images of the same kind. An image is unfamiliar if it lies in no ball, or is blank or noise.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from imagerec.models.texture import TextureLimits
from imagerec.neighbours.kmeans import kmeans, nearness
from imagerec.neighbours.vectors import LEADING_FEATURES, TINY, lengths, unit
from imagerec.runtime.backend import Array, random_stream
from imagerec.runtime.threads import ThreadPool

if TYPE_CHECKING:
    from imagerec.onnx.graph import Graph

SAMPLE_IMAGES = 4000  # More training images than this make no better summary.
TEXTURE_IMAGES = 1000
MOST_BALLS = 128
LEAST_MEMBERS = 8  # Distinct pictures behind each centre, so that it portrays none of them.
LEAST_IMAGES = 20  # For any balls at all.
FOLDS, ROUNDS = 5, 5

FALSE_ALARMS = 0.02  # The share of new images of the same kind that may lie in no ball.
# A pretrained backbone puts other subjects so far away that the balls can be roomier. They grow
# until the false alarms are this few, but not as far as unrelated images, at a cosine of 0.5.
FEW_FALSE_ALARMS, UNRELATED = 0.003, 2 * (1 - 0.5)
# A network's own training images lie closer together in its features than new ones do.
OVERFITTING = 1.5

# The data has changed if chance would hardly give so many unfamiliar images at this true share.
TOLERATED_SHARE, SIGNIFICANCE = 0.05, 0.005


class Sample(NamedTuple):
    """Training images. Each field has a row for each of them."""

    features: Array
    pixels: Array  # Or their previews.
    pictures: Array  # A key that copies of one picture share.
    split_keys: Array  # The same, which the images of one group share too.


@dataclass(frozen=True, eq=False)
class Familiarity:
    centres: Array  # (balls, width). They cover the first `width` features. There may be none.
    squared_radii: Array
    texture: TextureLimits

    @classmethod
    def fit(cls, sample: Sample, held_out: Array | None, is_pretrained: bool) -> Self:
        """Size the balls on the features of `held_out` images, or else by cross-validation.

        A frozen backbone's features are its own output, before the head standardises them.
        """
        distinct = np.unique(sample.pictures, return_index=True)[1]
        texture = TextureLimits.fit(sample.pixels[distinct[:TEXTURE_IMAGES]])
        rows = sample.features[distinct, :LEADING_FEATURES].astype(np.float32)
        if len(rows) < LEAST_IMAGES or not rows.shape[1]:
            return cls(np.zeros((0, 0), np.float32), np.zeros(0, np.float32), texture)

        balls = _Balls.around(rows, is_pretrained)
        margin = 1.0
        if held_out is not None and len(held_out) >= LEAST_IMAGES:
            distances = balls.distances(held_out[:, : rows.shape[1]])
        else:
            folds = [*_folds(rows, sample.split_keys[distinct])]
            distances = np.concatenate(
                [_Balls.around(seen, is_pretrained).distances(unseen) for seen, unseen in folds]
            )
            margin = 1.0 if is_pretrained else OVERFITTING
        reach = margin * _exceeded_by(FALSE_ALARMS, distances)
        if is_pretrained:
            reach = max(reach, min(_exceeded_by(FEW_FALSE_ALARMS, distances), UNRELATED))
        # Rounding must not put an image outside a ball whose members are all alike.
        slack = 1e-4 * np.vecdot(balls.centres, balls.centres)
        return cls(balls.centres, (reach * balls.scales + slack).astype(np.float32), texture)

    def is_unfamiliar(self, features: Array, pixels: Array) -> Array:
        result = self.texture.are_broken_by(pixels)
        if len(self.centres):
            weight, bias = self._affine
            rows = features[:, : len(weight)]
            room = rows @ weight
            room += bias
            result |= np.maximum.reduce(room, axis=1) < np.vecdot(rows, rows)
        return result

    def to_onnx(self, graph: Graph, features: str, images: str, shape: tuple[int, ...]) -> str:
        """Return a (batch, 1) node that is 1 or 0. `shape` is that of one image."""
        node, excesses = graph.node, self.texture.to_onnx(graph, images, shape)
        if len(self.centres):
            weight, bias = self._affine
            rows = graph.columns(features, 0, len(weight))
            room = node("Add", node("MatMul", rows, weight), bias[None])
            square = node("ReduceSum", node("Mul", rows, rows), [1], keepdims=1)
            excesses.append(node("Sub", square, node("ReduceMax", room, axes=[1], keepdims=1)))
        if not excesses:
            return node("Mul", graph.columns(features, 0, 1), 0.0)
        return node("Relu", node("Sign", reduce(lambda a, b: node("Max", a, b), excesses)))

    def arrays(self) -> dict[str, Array]:
        texture = np.array(self.texture)
        return {"centres": self.centres, "squared_radii": self.squared_radii, "texture": texture}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array], features: int) -> Self:
        """Raise ValueError unless the arrays suit a model with this many `features`."""
        centres, radii = (arrays[name].astype(np.float32) for name in ("centres", "squared_radii"))
        texture = arrays["texture"].astype(float)
        fits = centres.ndim == 2 and radii.shape == centres.shape[:1] and texture.shape == (2,)
        is_finite = all(np.isfinite(one).all() for one in (centres, radii, texture))
        if not (fits and is_finite and centres.shape[1] <= features):
            raise ValueError("its summary of the training images does not fit its network")
        return cls(centres, radii, TextureLimits(*texture.tolist()))

    @cached_property
    def _affine(self) -> tuple[Array, Array]:
        """|x − c|² ≤ r² is the same as |x|² ≤ x·2c + r² − |c|²."""
        centres = self.centres
        return (2 * centres.T).copy(), self.squared_radii - np.vecdot(centres, centres)


def shows_change(unfamiliar: int, images: int) -> bool:
    """Test the share against the binomial's upper tail, by Chernoff's bound."""
    if unfamiliar <= TOLERATED_SHARE * images:
        return False
    outcomes = (unfamiliar, TOLERATED_SHARE), (images - unfamiliar, 1 - TOLERATED_SHARE)
    surprise = sum(count * math.log(count / images / share) for count, share in outcomes if count)
    return math.exp(-surprise) < SIGNIFICANCE


class _Balls(NamedTuple):
    """The balls before they are sized. Their squared radii will be in proportion to `scales`."""

    centres: Array
    scales: Array

    @classmethod
    def around(cls, rows: Array, is_pretrained: bool) -> Self:
        # Seeds drawn evenly follow the bulk of the images, where k-means++ would seek out oddities.
        count = min(MOST_BALLS, math.isqrt(4 * len(rows)), max(1, len(rows) // 20))
        seeds = rows[random_stream(0).permutation(len(rows))[:count]]
        with ThreadPool(1) as pool:
            means, numbers = kmeans(rows, seeds, pool, ROUNDS)
        sizes, length = np.bincount(numbers), lengths(rows)

        def mean(values: Array) -> Array:
            result: Array = np.bincount(numbers, values) / sizes
            return result

        # A loose cluster's mean is short, and so near to everything. It gets its members' length.
        centres = unit(means) * mean(length).astype(np.float32)[:, None]
        if is_pretrained:  # Its loose clusters hold the odd images, and deserve no more room.
            scales = np.full(len(sizes), np.mean(length**2))
        else:
            variances = mean(lengths(rows - means[numbers]) ** 2)
            scales = np.sqrt((sizes * variances + 5 * variances.mean()) / (sizes + 5))
        is_kept = sizes >= LEAST_MEMBERS
        return cls(centres[is_kept], scales[is_kept] + TINY)

    def distances(self, rows: Array) -> Array:
        squares = np.vecdot(rows, rows)[:, None] - 2 * nearness(rows, self.centres)
        result: Array = (squares / self.scales).min(axis=1)
        return result


def _folds(rows: Array, split_keys: Array) -> Iterator[tuple[Array, Array]]:
    """Yield seen and unseen rows. Groups stay together, unless that leaves too few to be seen."""
    folds = np.unique(split_keys, return_inverse=True)[1] % FOLDS
    if len(rows) - np.bincount(folds).max() < LEAST_MEMBERS:
        folds = np.arange(len(rows)) % FOLDS
    for fold in np.unique(folds):
        yield rows[folds != fold], rows[folds == fold]


def _exceeded_by(share: float, values: Array) -> float:
    """Return what this share of new values will exceed. Past the largest, assume an even decay."""
    descending, place = np.sort(values)[::-1], share * (len(values) + 1)
    place *= place / (place + 1)  # Few values give an unsteady answer, so err on the large side.
    if place >= 1:
        return float(np.interp(place - 1, np.arange(len(values)), descending))
    return float(descending[0] - math.log(place) * np.mean(descending[:8] - descending[8]))
