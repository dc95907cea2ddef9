"""Tells blank images and noise from pictures, which a network's features do not always do."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from imagerec.runtime.backend import Array

if TYPE_CHECKING:
    from imagerec.onnx.graph import Graph

OUTLYING = 0.01  # The share of training images at each extreme that sets no limit.
NOISE_ROUGHNESS = 0.5  # Noise has 1, and still about 0.7 after it has been shrunk.
FEW_IMAGES = 20


class TextureLimits(NamedTuple):
    """Contrast is the mean squared difference between pixels that lie far apart.

    Roughness is that between neighbours, as a share of the contrast. It is taken along rows or
    along columns, whichever gives less, so that stripes are not rough.
    """

    least_contrast: float = 0.0
    most_roughness: float = 0.0  # Zero for no limit.

    @classmethod
    def fit(cls, pixels: Array, are_thumbnails: bool) -> Self:
        """A thumbnail has no more contrast than its image, but says nothing of its roughness."""
        if min(pixels.shape[1:3]) < 4:
            return cls()
        contrast, detail = _contrast_and_detail(pixels)
        least = float(np.quantile(contrast, OUTLYING)) / 4
        most = 1.5 * float(np.quantile(detail / (contrast + 1e-6), 1 - OUTLYING))
        return cls(
            least if len(pixels) >= FEW_IMAGES else min(least, 1.0),
            0.0 if are_thumbnails else max(most, NOISE_ROUGHNESS),
        )

    def are_broken_by(self, pixels: Array) -> Array:
        if not any(self):
            return np.zeros(len(pixels), bool)
        contrast, detail = _contrast_and_detail(pixels)
        is_flat = contrast < self.least_contrast
        if not self.most_roughness:
            return is_flat
        result: Array = is_flat | (detail > self.most_roughness * contrast)
        return result

    def to_onnx(self, graph: "Graph", images: str, shape: tuple[int, ...]) -> list[str]:
        """Return a (batch, 1) node for each limit, which is positive where it is broken."""
        if not any(self):
            return []
        node, size = graph.node, int(np.prod(shape))
        flat = node("Flatten", images, axis=1)

        def variation(lag: int) -> str:
            change = node("Sub", graph.columns(flat, lag, size), graph.columns(flat, 0, size - lag))
            return node("ReduceMean", node("Mul", change, change), axes=[1], keepdims=1)

        contrast, across, down = map(variation, _lags(*shape))
        excesses = [node("Add", node("Neg", contrast), self.least_contrast)]
        if self.most_roughness:
            allowed = node("Mul", contrast, self.most_roughness)
            excesses.append(node("Sub", node("Min", across, down), allowed))
        return excesses


def _lags(height: int, width: int, channels: int) -> tuple[int, int, int]:
    """In a flattened image: the steps to a far pixel, to the next one and to the one below."""
    return (height // 2 * width + width // 2) * channels, channels, width * channels


def _contrast_and_detail(pixels: Array) -> tuple[Array, Array]:
    flat = pixels.reshape(len(pixels), -1).astype(np.float32)

    def variation(lag: int) -> Array:
        change = flat[:, lag:] - flat[:, :-lag]
        result: Array = np.vecdot(change, change) / change.shape[1]
        return result

    contrast, across, down = map(variation, _lags(*pixels.shape[1:]))
    return contrast, np.minimum(across, down)
