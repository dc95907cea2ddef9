"""The range of images of over 8 bits, unmoved by missing data and by outliers."""

import math

import numpy as np

from imagerec.runtime.backend import Array

Range = tuple[float, float]

# What instruments and map software write, with either sign, where they measured nothing.
_NO_DATA = np.array(
    [999, 999.9, 9999, 9999.9, 99999, 999999, 32767, 32768, 65504, 65535, 2**31, 2**32, 1e20], "f4"
)
_HUGE = 1e30  # From here on, every value marks missing data.
_USUAL_TOPS = (1, 255, 1023, 4095, 16383, 65535)  # Unit floats, then 8 to 16 bits.
_GAP = 3  # An outlier lies this many times the others' span beyond them.
_MARK_GAP = 100  # The same for a positive mark, which must not be mistaken for a bright shape.
_BAND_GAP = 8  # The same for black, below an image whose values lie in a narrow band.
_SAMPLE = 4096


def measurements(pixels: Array) -> Array:
    """Return the values without the marks for missing data, which are always the extremes."""
    values = pixels.ravel()
    while values.size:
        ends = np.array([values.min(), values.max()])
        if not np.abs(ends, dtype=float).max() < _HUGE:  # NaN fails the comparison too.
            values = values[np.abs(values) < np.float64(_HUGE)]
        elif _is_no_data(ends)[0] or _is_lone_negative(values, ends):
            values = values[values > ends[0]]
        elif (_is_no_data(ends)[1] and not _is_mask(values, ends)) or _is_lone_top(values, ends):
            values = values[values < ends[1]]
        else:
            break
    return values


def usual_range(pixels: Array) -> Range:
    """Return the least and greatest measurement, apart from a few far from all others."""
    values = measurements(pixels)
    if not values.size:
        return math.nan, math.nan
    sample = np.sort(values[:: (len(values) // _SAMPLE) | 1])
    spare = (len(sample) + 390) // 400  # A quarter of a percent, and one of any ten.
    return _extended(values, float(sample[spare]), float(sample[-1 - spare]))


def shared_range(lows: Array, highs: Array) -> Range | None:
    """Return a round range for a set, from each image's own, apart from a few far from all others.

    It is a usual range if one is near, so that an 8-bit copy of an image lands on the same scale.
    """
    if not len(lows):
        return None
    is_measured = ~np.isnan(lows)
    if (lows < highs).any():  # Then an image of one negative value is all missing data.
        is_measured &= (lows < highs) | (lows >= 0)
    lows, highs = np.sort(lows[is_measured]), np.sort(highs[is_measured])
    if not len(lows):
        return 0.0, 1.0
    spare = (len(lows) + 46) // 50  # Two percent, and one of any four.
    core = min(0.0, float(lows[spare])), float(highs[-1 - spare])
    low, high = _extended(np.concatenate([lows, highs]), *core)
    low = -_power_of_two(-low) if low < 0 else 0.0
    if high <= 0:
        return (low, 0.0) if low else (0.0, 1.0)
    tops = (float(top) for top in _USUAL_TOPS if top / 16 < high <= top * 1.1)
    return low, next(tops, _power_of_two(high))


def tamed(pixels: Array, scale: Range, slack: float) -> Array:
    """Fill in missing data, and cap the values that lie more than `slack` above the scale."""
    low, high = scale
    if low <= float(pixels.min()) and float(pixels.max()) <= high:
        return pixels
    pixels = pixels.astype(np.result_type(pixels, np.float32))
    outside = ~((pixels >= low) & (pixels <= high))
    values = pixels[outside]
    is_missing = _is_no_data(values) | (values < low - slack)
    filling = _filling(pixels[~outside], low)
    pixels[outside] = np.where(is_missing, filling, np.minimum(values, high + slack))
    return pixels


def _filling(values: Array, black: float) -> float:
    """Black would drown measurements that lie in a narrow band far above it, as kelvins do."""
    least, most = (float(values.min()), float(values.max())) if values.size else (black, black)
    return least if _BAND_GAP * (most - least) < least - black else black


def _is_no_data(values: Array) -> Array:
    sizes = np.fmin(np.abs(values, dtype=float), _HUGE)  # `fmin` turns NaN into _HUGE too.
    marked: Array = (sizes == _HUGE) | (sizes.astype(np.float32)[:, None] == _NO_DATA).any(axis=1)
    return marked


def _is_lone_negative(values: Array, ends: Array) -> bool:
    """Any negative number can serve as a mark, if the measurements are far from it."""
    if ends[0] >= 0:
        return False
    second = float(values.min(where=values > ends[0], initial=ends[1]))
    return 0 < _GAP * (float(ends[1]) - second) < second - float(ends[0])


def _is_lone_top(values: Array, ends: Array) -> bool:
    """So can any positive one, in a type wider than a camera's, where it is not saturation."""
    if values.dtype.kind != "f" and values.itemsize <= 2:
        return False
    second = float(values.max(where=values < ends[1], initial=ends[0]))
    return 0 < _MARK_GAP * (second - float(ends[0])) < float(ends[1]) - second


def _is_mask(values: Array, ends: Array) -> bool:
    """In a picture of only two values, the largest integer of its type is white."""
    is_white = float(ends[1]) in (32767, 65535)
    return is_white and not ((values > ends[0]) & (values < ends[1])).any()


def _extended(values: Array, low: float, high: float) -> Range:
    """Widen a range over the values outside it, as far as the first wide gap on each side."""

    def reach(tail: Array, start: float, other_end: float) -> float:
        steps = np.concatenate([[start], np.sort(tail)])
        spans = steps[:-1] - other_end
        gaps = np.flatnonzero((np.diff(steps) > _GAP * spans) & (spans > 0))
        return float(steps[gaps[0] if len(gaps) else -1])

    below, above = values[values < low].astype(float), values[values > high].astype(float)
    return -reach(-below, -low, -high), reach(above, high, low)


def _power_of_two(least: float) -> float:
    return 2.0 ** math.ceil(math.log2(least))
