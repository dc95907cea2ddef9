"""Decoded pixels in a form that does not depend on how they were saved, with their hash."""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64, xxh3_64_intdigest

from imagerec.data.images.formats import Unreadable
from imagerec.runtime.backend import Array

LARGE_PICTURE = 1 << 23  # Pixels above which a picture is never copied whole.
STRIP_PIXELS = 1 << 18


class Picture(NamedTuple):
    pixels: Array  # (height, width, 1 or 3), upright, at the file's depth.
    # (height, width, 1), or None if all is opaque. Floats from 0 to 1, except that a large picture
    # keeps the file's integers, which `as_fractions` converts.
    opacity: Array | None
    hash: int  # Of the content, whatever the file's name, metadata or the size asked for.
    size: tuple[int, int]  # The width and height before any reduction.


class Original(NamedTuple):
    """What identifies a picture that was decoded at reduced size."""

    eighth: Array  # The pixels at an eighth of the size, whatever size was asked for.
    size: tuple[int, int]


def canonical(pixels: Array, original: Original | None = None) -> Picture:
    """Drop what holds nothing: full opacity, equal channels, and 16 bits that repeat 8."""
    if not pixels.size:
        raise Unreadable("the image has no pixels")
    if pixels.dtype != np.uint8:
        if pixels.dtype.kind not in "uif" or pixels.itemsize > 8:
            raise Unreadable(f"its pixels are of type {pixels.dtype}; save them as float32")
        if pixels.dtype == np.uint16 and not any((pixels[at] % 257).any() for at in strips(pixels)):
            pixels = pixels.astype(np.uint8)
    opacity = None
    if pixels.shape[2] in (2, 4):
        pixels, opacity = _without_alpha(pixels)
    if pixels.shape[2] == 3 and _is_grey(pixels):
        pixels = pixels[..., :1]

    height, width, _ = pixels.shape
    if original:
        return Picture(pixels, None, xxh3_64_intdigest(original.eighth.tobytes()), original.size)
    if height * width <= LARGE_PICTURE:
        pixels = np.ascontiguousarray(pixels)
        digest = xxh3_64_intdigest(pixels.data, width)
        opacity = None if opacity is None else as_fractions(opacity)
    else:
        digest = _hash((pixels[rows] for rows in strips(pixels)), width)
    if opacity is not None:
        digest = _hash((as_fractions(opacity[rows]) for rows in strips(opacity)), digest)
    return Picture(pixels, opacity, digest, (width, height))


def strips(
    pixels: Array, top: int = 0, bottom: int | None = None, multiple: int = 1
) -> list[slice]:
    """Split a large picture into runs of rows, each a `multiple` high. A small one stays whole."""
    height, width = pixels.shape[:2]
    if height * width <= LARGE_PICTURE:
        return [slice(top, bottom)]
    step = multiple * math.ceil(STRIP_PIXELS / width / multiple)
    bottom = min(height, bottom or height)
    return [slice(row, min(row + step, bottom)) for row in range(top, bottom, step)]


def opaque_value(alpha: Array) -> int:
    return 1 if alpha.dtype.kind == "f" else int(np.iinfo(alpha.dtype).max)


def as_fractions(alpha: Array) -> Array:
    fractions: Array = np.minimum(alpha / np.float32(opaque_value(alpha)), 1, dtype=np.float32)
    return np.fmax(fractions, 0, out=fractions)  # NaN is transparent.


def ink_of(
    picture: Picture, scaled: Callable[[Array], Array] = np.asarray
) -> tuple[float, float, float]:
    """Return the least, greatest and mean visible value of a transparent picture, or NaNs."""
    assert picture.opacity is not None
    least, most, total, count = math.inf, -math.inf, 0.0, 0
    for rows in strips(picture.pixels):
        is_visible = picture.opacity[rows].ravel() > 0
        if is_visible.any():
            ink = scaled(picture.pixels[rows].reshape(len(is_visible), -1).compress(is_visible, 0))
            least, most = min(least, float(ink.min())), max(most, float(ink.max()))
            total, count = total + float(ink.sum(dtype=float)), count + ink.size
    return (least, most, total / count) if count else (math.nan,) * 3


def _without_alpha(pixels: Array) -> tuple[Array, Array | None]:
    if pixels[..., -1].min() >= opaque_value(pixels):
        return pixels[..., :-1], None
    pixels = np.require(pixels, requirements="W")
    colours, alpha = pixels[..., :-1], pixels[..., -1:]
    with np.errstate(invalid="ignore"):  # Infinity times zero.
        for rows in strips(pixels):
            is_visible = alpha[rows, :, 0] > 0
            for plane in colours[rows].transpose(2, 0, 1):  # Editors leave anything out of sight.
                plane *= is_visible
    return colours, alpha


def _is_grey(pixels: Array) -> bool:
    if pixels.dtype.kind == "f":
        pixels = pixels.view(f"u{pixels.itemsize}")  # So that NaN equals NaN.
    red, green, blue = pixels[len(pixels) // 2, pixels.shape[1] // 2].tolist()
    if not red == green == blue:  # One pixel settles most pictures.
        return False
    return all((pixels[rows, :, :1] == pixels[rows]).all() for rows in strips(pixels))


def _hash(parts: Iterable[Array], seed: int) -> int:
    state = xxh3_64(seed=seed)
    for part in parts:
        state.update(np.ascontiguousarray(part).data)
    return state.intdigest()
