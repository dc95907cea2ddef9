"""DRAW's attention: reading and writing through an N×N grid of Gaussian filters."""

from collections.abc import Callable

import numpy as np

from imagerec.nn.losses import log_softmax
from imagerec.runtime.backend import Array

CONTROLS = 5  # The centre's y and x, and the logarithms of stride, variance and intensity.

Transfer = tuple[Array, Callable[[Array], tuple[Array, Array]]]


class Window:
    """At zero controls it covers the whole image. Images are (batch, channels, height, width)."""

    def __init__(self, controls: Array, size: int, height: int, width: int) -> None:
        whole = max(height, width) / size
        self.places = np.arange(size, dtype=controls.dtype)[:, None] - (size - 1) / 2
        self.halves = (height / 2, width / 2)
        self.stride = whole * np.exp(controls[:, 2, None, None])
        self.variance = (whole / 2) ** 2 * np.exp(controls[:, 3, None, None])
        self.intensity = np.exp(controls[:, 4, None, None, None])
        self.centres = [
            half * (1 + controls[:, n, None, None]) for n, half in enumerate(self.halves)
        ]
        # For each axis, (batch, filters, pixels): the pixels' distances, and their weights.
        self.distances = [
            np.arange(0.5, side, dtype=controls.dtype) - centre - self.places * self.stride
            for side, centre in zip((height, width), self.centres, strict=True)
        ]
        self.banks = [np.exp(log_softmax(d * d / (-2 * self.variance))) for d in self.distances]

    def read(self, images: Array) -> Transfer:
        """γ Fy I Fxᵀ, and the function to the gradients of the images and the controls."""
        return self._transfer(images, is_read=True)

    def write(self, patches: Array) -> Transfer:
        """Fyᵀ P Fx / γ, likewise."""
        return self._transfer(patches, is_read=False)

    def box(self) -> Array:
        """Return the top, left, bottom and right edge of each window, in pixels."""
        reach = self.stride * len(self.places) / 2
        edges = [centre + sign * reach for sign in (-1, 1) for centre in self.centres]
        return np.hstack(edges)[..., 0]

    def _transfer(self, x: Array, is_read: bool) -> Transfer:
        down, across = ((bank if is_read else bank.mT)[:, None] for bank in self.banks)
        gain = self.intensity if is_read else 1 / self.intensity
        half_way = down @ x
        y = gain * (half_way @ across.mT)

        def backward(dy: Array) -> tuple[Array, Array]:
            d_intensity = (dy * y).sum(axis=(1, 2, 3)) * (1 if is_read else -1)
            dy = gain * dy
            d_half_way = dy @ across
            d_banks = [(d_half_way @ x.mT).sum(axis=1), (dy.mT @ half_way).sum(axis=1)]
            d_controls = self._to_controls([d if is_read else d.mT for d in d_banks])
            return down.mT @ d_half_way, np.column_stack([*d_controls, d_intensity])

        return y, backward

    def _to_controls(self, d_banks: list[Array]) -> list[Array]:
        d_centres, d_stride, d_variance = [], 0, 0
        for axis, (bank, d_bank) in enumerate(zip(self.banks, d_banks, strict=True)):
            d_exponents = bank * (d_bank - np.vecdot(bank, d_bank)[..., None])
            pull = d_exponents * self.distances[axis] / self.variance
            d_positions = pull.sum(axis=2, keepdims=True)
            d_centres.append(d_positions.sum(axis=(1, 2)) * self.halves[axis])
            d_stride += (d_positions * self.places * self.stride).sum(axis=(1, 2))
            d_variance += (pull * self.distances[axis]).sum(axis=(1, 2)) / 2
        return [*d_centres, np.asarray(d_stride), np.asarray(d_variance)]
