"""Tells blank images and noise from pictures, which a network's features do not always do."""

import math
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from imagerec.runtime.backend import Array

if TYPE_CHECKING:
    from imagerec.onnx.graph import Graph

PREVIEW_SIDE = 32  # Larger images are measured at this size, which is all that training may keep.
OUTLYING = 0.01  # The share of training images at each extreme that sets no limit.
NEVER_NOISE, NOISE = 0.5, 0.75  # Noise has a roughness of 1, and this much after resizing.
FEW_IMAGES, MANY_IMAGES = 20, 200


class TextureLimits(NamedTuple):
    """Contrast is the mean squared difference between pixels that lie far apart.

    Roughness is that between neighbours, as a share of the contrast. It is taken along rows or
    along columns, whichever gives less, so that stripes are not rough. Two zeros mean no limits.
    """

    least_contrast: float = 0.0
    most_roughness: float = 0.0

    @classmethod
    def fit(cls, pixels: Array) -> Self:
        """Leave a wide margin around the training images, unless it would let noise in."""
        if min(pixels.shape[1:3]) < 4:
            return cls()
        flat, lags = _flattened(pixels)
        contrast, across, down = (_variation(flat, lag) for lag in lags)
        roughness = np.minimum(across, down) / (contrast + 1e-6)
        least = float(np.quantile(contrast, OUTLYING)) / 4
        most = max(NEVER_NOISE, 1.5 * np.quantile(roughness, 1 - OUTLYING))
        if len(pixels) < FEW_IMAGES:
            least = min(least, 1)
        if len(pixels) >= MANY_IMAGES:
            most = min(most, max(NOISE, np.quantile(roughness, 1 - OUTLYING / 2)))
        return cls(float(least), float(most))

    def are_broken_by(self, pixels: Array) -> Array:
        if not any(self):
            return np.zeros(len(pixels), bool)
        flat, (far, across, down) = _flattened(pixels)
        contrast = _variation(flat, far)
        allowed = self.most_roughness * contrast
        is_rough = _variation(flat, down) > allowed
        if len(rough := is_rough.nonzero()[0]):  # Few images need the second direction.
            is_rough[rough] = _variation(flat[rough], across) > allowed[rough]
        return is_rough | (contrast < self.least_contrast)

    def to_onnx(self, graph: Graph, images: str, shape: tuple[int, ...]) -> list[str]:
        """Return a (batch, 1) node for each limit, which is positive where it is broken."""
        if not any(self):
            return []
        if max(shape[:2]) > PREVIEW_SIDE:
            images, shape = _shrunk_node(graph, images, *shape), (*[PREVIEW_SIDE] * 2, shape[2])
        node, size = graph.node, math.prod(shape)
        flat = node("Flatten", images, axis=1)

        def variation(lag: int) -> str:
            change = node("Sub", graph.columns(flat, lag, size), graph.columns(flat, 0, size - lag))
            return node("ReduceMean", node("Mul", change, change), axes=[1], keepdims=1)

        contrast, across, down = map(variation, _lags(*shape))
        return [
            node("Add", node("Neg", contrast), self.least_contrast),
            node("Sub", node("Min", across, down), node("Mul", contrast, self.most_roughness)),
        ]


def shrunk(pixels: Array) -> Array:
    """Return previews of a batch, by averaging boxes of pixels."""
    return _averaged(_averaged(pixels, axis=1), axis=2)


def _averaged(array: Array, axis: int) -> Array:
    starts = np.arange(PREVIEW_SIDE) * array.shape[axis] // PREVIEW_SIDE
    counts = np.diff(starts, append=array.shape[axis]).clip(1).astype(np.float32)
    sums = np.add.reduceat(array, starts, axis, np.float32)
    means: Array = sums / counts.reshape(-1, *[1] * (array.ndim - 1 - axis))
    return means


def _shrunk_node(graph: Graph, x: str, height: int, width: int, channels: int) -> str:
    """Twice bring an axis to the end, and average along it with a matrix."""
    for side, rest in ((height, width * channels), (width, channels * PREVIEW_SIDE)):
        x = graph.node("Transpose", graph.node("Reshape", x, [-1, side, rest]), perm=[0, 2, 1])
        x = graph.node("MatMul", graph.node("Reshape", x, [-1, side]), _averaged(np.eye(side), 1))
    planes = graph.node("Reshape", x, [-1, channels, PREVIEW_SIDE**2])
    return graph.node("Transpose", planes, perm=[0, 2, 1])


def _lags(height: int, width: int, channels: int) -> tuple[int, int, int]:
    """In a flattened image: the steps to a far pixel, to the next one and to the one below."""
    return (height // 2 * width + width // 2) * channels, channels, width * channels


def _flattened(pixels: Array) -> tuple[Array, tuple[int, int, int]]:
    """Return a row for each image, and the lags within it."""
    if max(pixels.shape[1:3]) > PREVIEW_SIDE:
        pixels = shrunk(pixels)
    return pixels.astype(np.float32).reshape(len(pixels), -1), _lags(*pixels.shape[1:])


def _variation(flat: Array, lag: int) -> Array:
    """Return the mean squared difference between values that are `lag` apart."""
    change = flat[:, lag:] - flat[:, :-lag]
    result: Array = np.vecdot(change, change) / change.shape[1]
    return result
