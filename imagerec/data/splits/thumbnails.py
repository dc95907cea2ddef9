"""A short description of each image, which resizing, compression and exposure barely change."""

from functools import cache

import numpy as np

from imagerec.runtime.backend import Array

# Sketches in checkpoints are made from thumbnails, so a change here changes the format.
TERMS = 128
LENGTH = 2000  # Of a rounded row. Products and squared distances are then exact in float32.
FLAT = 0.05  # In grey levels. A row that is shorter before scaling holds only rounding errors.

_WAVES = 13  # Along each side, the constant included.
_SQUARES = (np.indices((_WAVES, _WAVES)) ** 2).sum(axis=0).ravel()
_KEPT = _SQUARES.argsort(kind="stable")[1 : TERMS + 1]
FREQUENCIES = np.sqrt(_SQUARES[_KEPT], dtype=np.float32)
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
_CACHED_VALUES = 1 << 17


def thumbnails(pixels: Array) -> Array:
    """Describe (images, height, width, channels) by (images, TERMS) integers.

    A row holds the lowest terms of the grey image's cosine transform, without the mean, scaled to
    one length. Each is weighted by its frequency, so that edges count for more than lighting.
    A flat image gives zeros.
    """
    count, height, width, channels = pixels.shape
    down, across = _cosines(height).T, _cosines(width)
    if channels == 3:
        across = np.kron(across, _LUMA[:, None])
    rows = np.empty((count, TERMS), np.int16)
    step = max(1, _CACHED_VALUES // (height * width * channels))
    for start in range(0, count, step):
        batch = pixels[start : start + step].reshape(-1, height, width * channels)
        # NumPy multiplies a stack image by image, so no row depends on the others in its batch.
        terms = (down @ batch.astype(np.float32, copy=False) @ across).reshape(len(batch), -1)
        rows[start : start + step] = rounded_rows(terms.take(_KEPT, axis=1) * FREQUENCIES, FLAT)
    return rows


def rounded_rows(rows: Array, shortest: float = 0) -> Array:
    """Scale each row to `LENGTH`, or to zero if it is no longer than `shortest`, and round it."""
    lengths = np.sqrt(np.vecdot(rows, rows))
    scaled = rows * (LENGTH / np.where(lengths > shortest, lengths, np.inf))[:, None]
    rounded: Array = np.rint(scaled, out=scaled).astype(np.int16)
    return rounded


def content_order(rows: Array) -> Array:
    """Return the places of the rows that are not zero, in a shuffled order set by their content."""
    factors = np.full(rows.shape[1], 0x9E3779B97F4A7C15, np.uint64).cumprod()
    words: Array = np.ascontiguousarray(rows).view(np.uint16 if rows.shape[1] % 2 else np.uint32)
    digests = np.einsum("ij,j->i", words, factors[: words.shape[1]])
    order: Array = digests.argsort()[np.count_nonzero(digests == 0) :]
    return order


def squared_distances(first: Array, second: Array, out: Array | None = None) -> Array:
    """From (..., m, terms) and (..., n, terms) float32 rows, return (..., m, n)."""
    squares: Array = np.matmul(-2 * first, second.swapaxes(-1, -2), out=out)
    squares += np.vecdot(first, first)[..., :, None]
    squares += np.vecdot(second, second)[..., None, :]
    return squares


@cache
def _cosines(size: int) -> Array:
    """Return (size, waves): the integral of cos(π k x) over each pixel's part of [0, 1]."""
    waves, centres = np.arange(_WAVES), (np.arange(size) + 0.5) / size
    integrals = np.cos(np.pi * np.outer(centres, waves)) * np.sinc(waves / (2 * size)) / size
    normalised: Array = (integrals * np.where(waves, np.sqrt(2), 1)).astype(np.float32)
    return normalised
