"""Picture to network input, by rules that the checkpoint records."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from PIL import Image

from imagerec.data.images.decode import Picture
from imagerec.data.images.formats import Unreadable
from imagerec.runtime.backend import Array
from imagerec.runtime.limits import MAX_SIDE

BACKGROUNDS = {"black": 0, "grey": 128, "white": 255}
_LUMA = np.array([[0.299], [0.587], [0.114]], np.float32)

Range = tuple[float, float]


@dataclass(frozen=True)
class Preprocessing:
    """Inputs are (height, width, channels) on the scale of 8-bit images, 0 to 255.

    The two ranges give the values that map to 0 and 255 in images of over 8 bits. Each is None if
    training saw no such image.
    """

    width: int
    height: int
    channels: int
    resize: str = "stretch"
    background: str = "grey"
    integer_range: Range | None = None
    float_range: Range | None = None

    def __post_init__(self) -> None:
        ranges = [self.integer_range or (0, 1), self.float_range or (0, 1)]
        if not (
            all(type(size) is int and 0 < size <= MAX_SIDE for size in self.shape)
            and self.channels in (1, 3)
            and self.resize in ("stretch", "pad", "crop")
            and self.background in BACKGROUNDS
            and all(low < high for low, high in ranges)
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
        pixels, opacity = picture.pixels, picture.opacity
        if pixels.dtype != np.uint8:
            low, high = self._range(pixels)
            pixels = (np.subtract(pixels, low, dtype=np.float32)) * (255 / (high - low))
        if opacity is not None:
            pixels = self._composited(pixels, opacity)
        if pixels.shape[:2] != self.shape[:2]:
            pixels = self._resized(pixels)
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
        (low, high), least, most = self._range(pixels), float(pixels.min()), float(pixels.max())
        slack = (high - low) * (0.25 if self.dtype is np.uint8 else 1)
        may_be_12_bit = pixels.dtype.kind != "f" and not self.integer_range and most < 4096
        if least < low - slack or most > high + slack or may_be_12_bit:
            raise Unreadable(
                f"its values run from {least:g} to {most:g}, but the model reads such images on"
                f" a scale from {low:g} to {high:g}; rescale it, or train on images like it"
            )

    def _range(self, pixels: Array) -> Range:
        if pixels.dtype.kind == "f":
            return self.float_range or (0, 1)
        return self.integer_range or (0, 65535)

    def _composited(self, pixels: Array, opacity: Array) -> Array:
        background = BACKGROUNDS[self.background]
        ink = pixels[opacity[..., 0] > 0]
        if ink.size and np.ptp(ink) <= 8 and abs(ink.mean() - background) < 48:
            # The drawing lives in the alpha channel alone, so give it an ink that shows.
            pixels = np.full_like(pixels, 0 if background > 127 else 255)
        blended: Array = opacity * (pixels - np.float32(background)) + background
        return blended

    def _resized(self, pixels: Array) -> Array:
        height, width = pixels.shape[:2]
        scales = self.width / width, self.height / height
        size, box = (self.width, self.height), (0.0, 0.0, float(width), float(height))
        if self.resize == "pad":
            size = max(1, round(width * min(scales))), max(1, round(height * min(scales)))
        elif self.resize == "crop":
            left = max(0.0, (width - self.width / max(scales)) / 2)
            top = max(0.0, (height - self.height / max(scales)) / 2)
            box = (left, top, width - left, height - top)

        def resample(plane: Array) -> Array:
            image = Image.fromarray(plane).resize(size, Image.Resampling.BICUBIC, box, 3.0)
            return np.asarray(image)

        if pixels.dtype == np.uint8 and pixels.shape[2] == 3:
            pixels = resample(pixels)
        else:  # Pillow holds deeper values in single planes only.
            pixels = np.dstack([resample(plane) for plane in pixels.transpose(2, 0, 1)])
        if self.resize != "pad":
            return pixels
        spare = self.height - size[1], self.width - size[0], 0
        margins = [(extra // 2, extra - extra // 2) for extra in spare]
        return np.pad(pixels, margins, constant_values=BACKGROUNDS[self.background])
