"""Fits the preprocessing to the training images."""

import dataclasses
import math
import statistics
from collections.abc import Sequence

import numpy as np

from imagerec.data.images import ranges
from imagerec.data.images.decode import ImageInput, decode
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.picture import Picture
from imagerec.data.images.preprocessing import BACKGROUNDS, ONE_INK, Preprocessing
from imagerec.data.images.stream import TRAITS, traits
from imagerec.runtime.backend import Array
from imagerec.runtime.limits import MAX_SIDE

SAMPLE_IMAGES, SAMPLE_PIXELS = 31, 3_000_000


def sample_pictures(images: Sequence[ImageInput], least_side: int) -> list[Picture]:
    """Decode a few images from all over the list; fewer if they are large."""
    golden = (math.sqrt(5) - 1) / 2  # Its multiples fill the interval evenly at every length.
    places = dict.fromkeys(int(n * golden % 1 * len(images)) for n in range(4 * SAMPLE_IMAGES))
    pictures: list[Picture] = []
    pixels = 0
    for place in places:
        try:
            pictures.append(decode(images[place], least_side))
        except Unreadable, MemoryError:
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
    """Return the shade at the edges of the opaque images, so that transparent ones match them.

    If none is opaque, return the shade that hides the least.
    """
    edges = [
        float(picture.pixels[[0, -1]].mean() + picture.pixels[:, [0, -1]].mean()) / 2
        for picture in pictures
        if picture.opacity is None and picture.pixels.dtype == np.uint8
    ]
    if not edges:
        return min(("grey", "white", "black"), key=lambda name: _ink_near(pictures, name))
    shade = statistics.median(edges)
    return "black" if shade < 48 else "white" if shade > 207 else "grey"


def _ink_near(pictures: list[Picture], background: str) -> int:
    """Count the transparent pictures that would lose a quarter of their ink on this background."""
    count, shade = 0, BACKGROUNDS[background]
    for pixels, opacity, *_ in pictures:
        if opacity is not None and pixels.dtype == np.uint8:
            step = 1 + min(pixels.shape[:2]) // 256
            ink = pixels[::step, ::step][opacity[::step, ::step, 0] > 0].astype(np.int16)
            count += int((np.abs(ink - shade).max(axis=1) < 24).sum() > len(ink) / 4)
    return count


def traits_of(pictures: list[Picture]) -> Array:
    return np.array([traits(picture) for picture in pictures], TRAITS)


def fitted(preprocessing: Preprocessing, images: Array, channels: int | None) -> Preprocessing:
    """Set the ranges, `keeps_ink`, and the channels unless given, from the images' `TRAITS`."""
    kinds = images["kind"]
    integers, floats = images[(kinds == b"u") | (kinds == b"i")], images[kinds == b"f"]
    drawings = images[images["is_transparent"] & ~np.isnan(images["low"])]
    ink_spread = drawings["high"].max() - drawings["low"].min() if len(drawings) else 0
    return dataclasses.replace(
        preprocessing,
        channels=channels or (3 if images["is_colour"].any() else 1),
        integer_range=ranges.shared_range(integers["low"], integers["high"]),
        float_range=ranges.shared_range(floats["low"], floats["high"]),
        keeps_ink=bool(ink_spread > ONE_INK or (drawings["kind"] != b"").any()),
    )
