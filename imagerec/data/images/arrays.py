"""Reads the layout and the range of a caller's array, or says what to pass instead."""

import math

import numpy as np

from imagerec.data.images.preprocessing import Preprocessing
from imagerec.errors import ImagerecError
from imagerec.runtime.backend import Array

_CHANNEL_COUNTS = (1, 3, 4)
_LAYOUTS = (
    "Pass one image as (height, width, channels) and many as (images, height, width, channels),"
    " with 1, 3 or 4 channels"
)


def as_batch(array: Array, rules: Preprocessing | None, many: bool) -> Array:
    """Return a view of shape (images, height, width, channels)."""
    if array.dtype.kind not in "buif":
        raise ImagerecError(f"An array of {array.dtype} is not an image. Pass uint8 values.")
    shape, size = array.shape, rules.shape[:2] if rules else None
    if array.ndim == 1 and size and not many and array.size == math.prod(size):
        return array.reshape(1, *size, 1)
    if array.ndim == 2 and many:
        return _unflattened(array, size or (math.isqrt(shape[1]),) * 2)
    if array.ndim == 2:
        if not size or shape == size or shape[1] != math.prod(size):
            return array[None, :, :, None]
        if 0.5 <= shape[0] / shape[1] <= 2:  # The proportions of a photo.
            raise _unclear(array, "could be one image, or a flattened image in each row")
        return _unflattened(array, size)
    if array.ndim == 3 and shape[2] in _CHANNEL_COUNTS and not many:
        return array[None]
    if array.ndim == 3:
        is_models_own = rules and (*shape[1:], 1) == rules.shape
        if shape[0] in (3, 4) and not (many or is_models_own):
            raise _unclear(array, f"could be {shape[0]} grey images, or one with channels first")
        has_bands = shape[2] <= 4 or (not many and 4 * shape[2] < min(shape[:2]))
        if has_bands and not is_models_own:
            raise _unclear(array, f"could be narrow grey images, or one of {shape[2]} channels")
        return array[..., None]
    if array.ndim == 4 and shape[3] in _CHANNEL_COUNTS:
        return array
    if array.ndim == 4 and shape[1] == 1:
        return array[:, 0, :, :, None]
    if array.ndim == 4 and shape[1] in _CHANNEL_COUNTS:
        raise _unclear(array, "seems to have its channels first")
    raise _unclear(array, "is not laid out as images are")


def _unflattened(rows: Array, size: tuple[int, int]) -> Array:
    """Only grey rows have one reading: colour ones are stored both by pixel and by plane."""
    if rows.shape[1] != math.prod(size):
        raise _unclear(rows, "has rows that do not show the images' height and width")
    return rows.reshape(len(rows), *size, 1)


def _unclear(array: Array, problem: str) -> ImagerecError:
    fix = "; numpy.moveaxis(array, -3, -1) moves the channels last" if "first" in problem else ""
    return ImagerecError(f"An array of shape {array.shape} {problem}. {_LAYOUTS}{fix}.")


def for_training(arrays: list[Array]) -> list[Array]:
    """Return the arrays as uint8 if all hold 8-bit values on one scale, and otherwise unchanged."""
    for scale in (255, 1):
        converted = []
        for array in arrays:
            if (levels := _as_uint8(array, scale)) is None:
                break
            converted.append(levels)
        else:
            return converted
    return arrays


def for_model(array: Array, rules: Preprocessing) -> Array:
    """Return the array on a scale that the model knows."""
    is_float = array.dtype.kind == "f"
    own_range = rules.float_range if is_float else rules.integer_range
    if array.dtype == np.uint8 or (own_range and array.dtype != bool):
        return array
    [array] = for_training([array])
    if array.dtype in (np.uint8, np.uint16):
        return array
    least, most = np.fmin.reduce(array, None), np.fmax.reduce(array, None)
    if is_float and least >= -0.25 and most <= 1.25:  # Resampling overshoots a little.
        return array
    raise ImagerecError(
        f"The scale of a {array.dtype} array with values from {least:g} to {most:g} is unclear."
        " Pass uint8 values from 0 to 255, or floats from 0 to 1, without normalising them."
    )


def _as_uint8(array: Array, scale: int) -> Array | None:
    """Return the values times `scale`, if those are whole numbers from 0 to 255."""
    if array.dtype == bool:
        return array * np.uint8(255)
    if array.dtype == np.uint8 or not array.size:
        return array.astype(np.uint8, copy=False)
    if array.dtype == np.uint16 or (scale == 255 and array.dtype.kind != "f"):
        return None
    if not (array.min() >= 0 and array.max() <= 255 / scale):
        return None
    if array.dtype.kind != "f":
        return array.astype(np.uint8)
    levels = np.empty(array.shape, np.uint8)
    step = 1 + (1 << 16) // array[0].size  # Small blocks stay in the processor's cache.
    for start in range(0, len(array), step):
        scaled = np.multiply(array[start : start + step], scale, dtype=np.float32)
        levels[start : start + step] = whole = np.rint(scaled)
        if np.abs(scaled - whole).max() > 1e-4:
            return None
    return levels
