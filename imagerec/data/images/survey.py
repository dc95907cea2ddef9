"""Fits the preprocessing to the training images."""

import dataclasses
import math
import statistics
from collections.abc import Sequence

import numpy as np

from imagerec.data.images.decode import ImageInput, Picture, decode
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.preprocessing import Preprocessing, Range
from imagerec.data.images.stream import TRAITS, traits
from imagerec.runtime.backend import Array
from imagerec.runtime.limits import MAX_SIDE

SAMPLE_IMAGES, SAMPLE_PIXELS = 31, 3_000_000
_USUAL_TOPS = (1, 255, 1023, 4095, 16383, 65535)  # Unit floats, then 8 to 16 bits.


def sample_pictures(images: Sequence[ImageInput], least_side: int) -> list[Picture]:
    """Decode a few images from all over the list; fewer if they are large."""
    golden = (math.sqrt(5) - 1) / 2  # Its multiples fill the interval evenly at every length.
    places = dict.fromkeys(int(n * golden % 1 * len(images)) for n in range(4 * SAMPLE_IMAGES))
    pictures: list[Picture] = []
    pixels = 0
    for place in places:
        try:
            pictures.append(decode(images[place], least_side))
        except (Unreadable, MemoryError):
            continue
        pixels += math.prod(pictures[-1].pixels.shape[:2])
        if len(pictures) == SAMPLE_IMAGES or (pixels > SAMPLE_PIXELS and len(pictures) >= 3):
            break
    return pictures


def typical_size(pictures: list[Picture], least_side: int, most_side: int) -> tuple[int, int]:
    """Return the median width and height, scaled to an area between those of the two squares."""
    if not pictures:
        return most_side, most_side
    width, height = np.median([picture.size for picture in pictures], axis=0)
    side = math.sqrt(width * height)
    scale = min(max(side, least_side), most_side) / side
    return min(MAX_SIDE, max(1, round(width * scale))), min(MAX_SIDE, max(1, round(height * scale)))


def typical_background(pictures: list[Picture]) -> str:
    """Return the shade at the edges of the opaque images, so that transparent ones match them."""
    edges = [
        float(picture.pixels[[0, -1]].mean() + picture.pixels[:, [0, -1]].mean()) / 2
        for picture in pictures
        if picture.opacity is None and picture.pixels.dtype == np.uint8
    ]
    shade = statistics.median(edges) if edges else 128
    return "black" if shade < 48 else "white" if shade > 207 else "grey"


def traits_of(pictures: list[Picture]) -> Array:
    return np.array([traits(picture) for picture in pictures], TRAITS)


def fitted(preprocessing: Preprocessing, images: Array, channels: int | None) -> Preprocessing:
    """Set the ranges, and the channels unless given, from the images' `TRAITS`."""
    kinds = images["kind"]
    return dataclasses.replace(
        preprocessing,
        channels=channels or (3 if images["is_colour"].any() else 1),
        integer_range=_range(images[(kinds == b"u") | (kinds == b"i")]),
        float_range=_range(images[kinds == b"f"]),
    )


def _range(images: Array) -> Range | None:
    """Round up to a usual range, so that an 8-bit copy of an image lands on the same scale."""
    if not len(images):
        return None
    low, high = min(0.0, float(images["low"].min())), float(images["high"].max())
    if 0 < high - low < 1e-2:
        return low, high
    return low, next((float(top) for top in _USUAL_TOPS if high <= top * 1.1), high)
