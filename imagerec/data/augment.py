"""Random changes to a whole batch of (batch, height, width, channels) images at once."""

from dataclasses import dataclass, replace
from itertools import product
from typing import NamedTuple

import numpy as np

from imagerec.runtime.backend import Array, Random


class Symmetry(NamedTuple):
    """One of the eight ways to turn and mirror a square, as three steps in this order."""

    transposes: bool = False
    reverses_rows: bool = False
    reverses_columns: bool = False

    def __call__(self, images: Array) -> Array:
        images = images.swapaxes(1, 2) if self.transposes else images
        return images[:, :: -1 if self.reverses_rows else 1, :: -1 if self.reverses_columns else 1]


def symmetries(flip: bool, rotate: bool, shape: tuple[int, ...]) -> list[Symmetry]:
    """List the views of an image, itself first. Quarter turns need a square (height, width)."""
    allowed = rotate and shape[0] == shape[1], rotate, rotate or flip
    return [Symmetry(*steps) for steps in product(*([False, True][: 1 + one] for one in allowed))]


@dataclass(frozen=True)
class Augmentation:
    """Lengths are shares of the image's side."""

    flip: bool = False
    shift: float = 0.0
    zoom: float = 0.0
    cutout: float = 0.0
    brightness: float = 0.0
    rotate: bool = False

    @property
    def distorts(self) -> bool:
        """Does it do more than choose among the views that prediction averages?"""
        return self != self.undistorted()

    def undistorted(self) -> Augmentation:
        return replace(self, shift=0.0, zoom=0.0, cutout=0.0, brightness=0.0)

    def __call__(self, images: Array, turns: Array, random: Random) -> Array:
        """An image's entry in `turns` picks its symmetry, counting round the list of them.

        Taking turns by epoch shows every view of each image sooner than drawing at random does.
        """
        if self.rotate:
            views, images = symmetries(self.flip, True, images.shape[1:3]), images.copy()
            for number, symmetry in enumerate(views):
                is_due = turns % len(views) == number
                images[is_due] = symmetry(images[is_due])
        if self.flip or self.shift or self.zoom:
            images = self._moved(images, turns, random)
        if self.brightness:
            gains = random.uniform(1 - self.brightness, 1 + self.brightness, (len(images), 1, 1, 1))
            images = images * gains.astype(np.float32)
        if self.cutout:
            images = self._cut_out(images, random)
        return images

    def _moved(self, images: Array, turns: Array, random: Random) -> Array:
        """Zoom, shift and mirror in one gather of whole pixels, reflecting at the edges."""
        batch, height, width, channels = images.shape
        kept = 1 - self.zoom * random.random((batch, 1))

        def sources(side: int) -> Array:
            reach = _pixels(self.shift, side)
            start = random.random((batch, 1)) * side * (1 - kept)
            start += random.integers(-reach, reach + 1, (batch, 1))
            places = np.floor(start + (np.arange(side) + 0.5) * kept).astype(np.intp) % (2 * side)
            reflected: Array = np.minimum(places, 2 * side - 1 - places)
            return reflected

        rows, columns = sources(height), sources(width)
        if self.flip and not self.rotate:
            columns = np.where(turns[:, None] % 2, columns[:, ::-1], columns)
        row_starts = (np.arange(batch)[:, None] * height + rows) * width
        places: Array = row_starts[:, :, None] + columns[:, None]
        return images.reshape(-1, channels).take(places, axis=0)

    def _cut_out(self, images: Array, random: Random) -> Array:
        """Paint a box in each image with the batch's mean value."""
        batch, height, width, _ = images.shape

        def covered(side: int) -> Array:
            length = _pixels(self.cutout, side)
            offsets = np.arange(side) - random.integers(0, side - length + 1, (batch, 1))
            inside: Array = (offsets >= 0) & (offsets < length)
            return inside

        painted = images.copy()
        painted[covered(height)[:, :, None] & covered(width)[:, None]] = images[:, ::3, ::3].mean()
        return painted


def _pixels(share: float, side: int) -> int:
    return max(1, round(share * side)) if share else 0
