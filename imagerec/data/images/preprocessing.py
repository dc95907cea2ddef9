"""Picture to network input, by rules that the checkpoint records."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from imagerec.data.images import ranges
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.picture import LARGE_PICTURE, Picture, as_fractions, ink_of, strips
from imagerec.data.images.ranges import Range
from imagerec.runtime.backend import Array
from imagerec.runtime.limits import MAX_SIDE

BACKGROUNDS = {"black": 0, "grey": 128, "white": 255}
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)
ONE_INK = 8  # Levels within which a drawing's values count as one colour.
_FAINT_INK = 48  # Levels from the background within which a one-colour drawing hardly shows.
_REDUCING_GAP = 3.0  # Averaging blocks stops at this multiple of the size, and bicubic goes on.

Box = tuple[float, float, float, float]  # Left, top, right and bottom.


@dataclass(frozen=True)
class Preprocessing:
    """Inputs are (height, width, channels) on the scale of 8-bit images, 0 to 255.

    The two ranges give the values that map to 0 and 255 in images of over 8 bits. Each is None if
    training saw no such image.

    A one-colour drawing that would vanish on the background gets a contrasting ink. If it
    `keeps_ink`, because colours varied in training, it gets a contrasting background instead.
    """

    width: int
    height: int
    channels: int
    resize: str = "stretch"
    background: str = "grey"
    integer_range: Range | None = None
    float_range: Range | None = None
    keeps_ink: bool = False

    def __post_init__(self) -> None:
        scales = [self.integer_range or (0, 1), self.float_range or (0, 1)]
        if not (
            all(type(size) is int and 0 < size <= MAX_SIDE for size in self.shape)
            and self.channels in (1, 3)
            and self.resize in ("stretch", "pad", "crop")
            and self.background in BACKGROUNDS
            and all(low < high for low, high in scales)
        ):
            raise ValueError(f"{self} is not valid")

    @cached_property
    def shape(self) -> tuple[int, int, int]:
        return self.height, self.width, self.channels

    @cached_property
    def dtype(self) -> Any:
        return np.float32 if self.integer_range or self.float_range else np.uint8

    @cached_property
    def least_side(self) -> int:
        """How far a decoder may shrink an image before the result would show it."""
        return max(self.width, self.height) * 3 // 2

    def __call__(self, picture: Picture) -> Array:
        pixels = picture.pixels
        if pixels.shape[:2] != self.shape[:2]:
            pixels = self._resized(picture)
        elif pixels.dtype != np.uint8 or picture.opacity is not None:
            pixels = self._flattener(picture)(slice(None))
        if pixels.shape[2] != self.channels:
            pixels = pixels @ _LUMA if self.channels == 1 else pixels.repeat(3, axis=2)
        if pixels.dtype != np.uint8 and self.dtype is np.uint8:
            pixels = np.rint(pixels).clip(0, 255).astype(np.uint8)
        return pixels

    def check_range(self, picture: Picture) -> None:
        """Refuse an image of over 8 bits whose values are on another scale than the model's."""
        pixels = picture.pixels
        if pixels.dtype == np.uint8:
            return
        (low, high), values = self._range(pixels), ranges.measurements(pixels)
        if not values.size:
            return
        least, most, slack = float(values.min()), float(values.max()), self._slack(low, high)
        bottom, top = np.array([low - slack, high + slack])  # A float16 could not hold these.
        outside = np.count_nonzero((values < bottom) | (values > top))
        # Zeros are not counted, since they are black on every scale.
        is_off_scale = outside > max(1, np.count_nonzero(values) / 10)
        may_be_12_bit = pixels.dtype.kind != "f" and not self.integer_range and most < 4096
        if is_off_scale or may_be_12_bit:
            raise Unreadable(
                f"its values run from {least:g} to {most:g}, but the model reads such images on"
                f" a scale from {low:g} to {high:g}; rescale it, or train on images like it"
            )

    def _range(self, pixels: Array) -> Range:
        if pixels.dtype.kind == "f":
            return self.float_range or (0, 1)
        return self.integer_range or (0, 65535)

    def _slack(self, low: float, high: float) -> float:
        """How far a value may lie outside the range."""
        return (high - low) * (0.25 if self.dtype is np.uint8 else 1)

    def _scaled(self, pixels: Array) -> Array:
        if pixels.dtype == np.uint8:
            return pixels
        low, high = self._range(pixels)
        pixels = ranges.tamed(pixels, (low, high), self._slack(low, high))
        scaled: Array = np.subtract(pixels, low, dtype=np.float32) * (255 / (high - low))
        return scaled

    def _flattener(self, picture: Picture) -> Callable[[slice], Array]:
        """Return a function that gives rows of the picture, opaque and on the 8-bit scale."""
        pixels, opacity = picture.pixels, picture.opacity
        if opacity is None:
            return lambda rows: self._scaled(pixels[rows])
        background, new_ink = BACKGROUNDS[self.background], None
        least, most, mean = ink_of(picture, self._scaled)
        if most - least <= ONE_INK and abs(mean - background) < _FAINT_INK:
            contrasting = 0 if background > 127 else 255
            background, new_ink = (
                (contrasting, None) if self.keeps_ink else (background, contrasting)
            )

        def composited(rows: slice) -> Array:
            ink = self._scaled(pixels[rows])
            if new_ink is not None:
                ink = np.full_like(ink, new_ink)
            blended: Array = as_fractions(opacity[rows]) * (ink - np.float32(background))
            return blended + background

        return composited

    def _resized(self, picture: Picture) -> Array:
        height, width = picture.pixels.shape[:2]
        size, box = self._framing(width, height)
        flattened = self._flattener(picture)
        if width * height <= LARGE_PICTURE:
            pixels = flattened(slice(None))
        else:
            pixels, box = _reduced_in_strips(flattened, picture.pixels, size, box)
        pixels = _by_pillow(pixels, "resize", size, Image.Resampling.BICUBIC, box, _REDUCING_GAP)
        if self.resize != "pad":
            return pixels
        spare = self.height - size[1], self.width - size[0], 0
        margins = [(extra // 2, extra - extra // 2) for extra in spare]
        return np.pad(pixels, margins, constant_values=BACKGROUNDS[self.background])

    def _framing(self, width: int, height: int) -> tuple[tuple[int, int], Box]:
        """Return the size to resample to, and the part of the picture that fills it."""
        scales = self.width / width, self.height / height
        size, left, top = (self.width, self.height), 0.0, 0.0
        if self.resize == "pad":
            size = max(1, round(width * min(scales))), max(1, round(height * min(scales)))
        elif self.resize == "crop":
            left = max(0.0, (width - self.width / max(scales)) / 2)
            top = max(0.0, (height - self.height / max(scales)) / 2)
        return size, (left, top, width - left, height - top)


def _reduced_in_strips(
    flattened: Callable[[slice], Array], pixels: Array, size: tuple[int, int], box: Box
) -> tuple[Array, Box]:
    """Average the blocks that Pillow's `resize` would, without the whole picture in floats."""
    corners = np.reshape(box, (2, 2))
    scales = (corners[1] - corners[0]) / size
    block = np.maximum(1, scales // _REDUCING_GAP).astype(int)
    reach = 1.5 * scales  # How far outside the box the bicubic filter reads.
    left, top = np.maximum(0, corners[0] - reach).astype(int).tolist()
    right, bottom = np.ceil(corners[1] + reach).astype(int).tolist()
    parts = []
    for rows in strips(pixels, top, bottom, multiple=block[1]):
        parts.append(_by_pillow(flattened(rows)[:, left:right], "reduce", tuple(block.tolist())))
    return np.vstack(parts), tuple(((corners - (left, top)) / block).ravel().tolist())


def _by_pillow(pixels: Array, method: str, *arguments: object) -> Array:
    """Apply a method of PIL images, which hold values of over 8 bits in single planes only."""

    def apply(planes: Array) -> Array:
        return np.asarray(getattr(Image.fromarray(planes), method)(*arguments))

    if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
        return apply(pixels)
    return np.dstack([apply(plane) for plane in pixels.transpose(2, 0, 1)])
