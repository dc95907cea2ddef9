"""Lets a checkpoint recognise copies of its training images without holding the images.

A thumbnail is projected on fixed directions, and each projection is reduced to whether it falls in
an odd or an even cell of a grid (Boufounos and Rane, "Secure binary embeddings for privacy
preserving nearest neighbors", 2011). A band of 32 such bits is hashed to a code. An image has 15
codes, and a copy shares at least one with it.

Why no picture can be recovered from the codes:

- They describe only 128 coarse terms of the grey image, without its brightness and contrast.
- Each band's codes are sorted on their own, so nothing says which 15 belong to one image.
- Odd and even cells alternate, so a bit says little about the side on which an image lies. The more
  crowded the images, the finer the grid, and the less it says.
- A small set has a coarse grid, and few ways to match its codes up. There the hash is cut short, so
  that many bands give the same code: about 500 for 50 images.

A linear decoder, fitted on other MNIST digits, draws legible ones from 480 plain sign bits. From
these codes it draws the mean digit, even when told which belong together. benchmarks/copies.py
repeats that trial. As with any lookup of copies, someone who has a picture can learn whether it
was trained on.
"""

from functools import cache
from hashlib import shake_128

import numpy as np

from imagerec.data.splits.thumbnails import LENGTH, TERMS, content_order, squared_distances
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool

# These, the grid and the thumbnails are part of the checkpoint format.
BANDS, BAND_BITS = 15, 32
SPARE_BITS = 17  # Beyond those that would number the images. One image in 8,000 matches by chance.
_HASH_FACTOR = np.uint32(0x9E3779B1)

CELL, WIDEST_CELL = 3.0, 1.75  # In units of the training images' spacing, and of a row's length.
CLOSEST = 0.02  # The share of the training images that lie closer to another than the spacing.
LEAST_SPACING = 0.01 * LENGTH  # Below this, different images have the same thumbnail.
_SAMPLE, _AMONG, _BATCH = 256, 1 << 13, 1 << 8


def sketches(thumbnails: Array, copies: Array, pool: ThreadPool) -> Array:
    """Return uint32 values, the cell's width, and then each band's codes, 60 bytes an image.

    `copies` has the images' sets from `find_copies`. The result is empty if the images are too
    much alike for a thumbnail to tell a copy from a new image.
    """
    order = content_order(thumbnails)
    if len(order) < 2 or (spacing := _spacing(thumbnails, copies, order)) < LEAST_SPACING:
        return np.empty(0, np.uint32)
    width = round(min(CELL * spacing, WIDEST_CELL * LENGTH))
    parts = np.array_split(order, 1 + len(order) // _AMONG)
    codes = np.hstack(pool.map(lambda part: _codes(thumbnails[part], width, len(order)), parts))
    codes.sort(axis=1)
    return np.append(np.uint32(width), codes)


def is_copy(thumbnails: Array, stored: Array) -> Array:
    """Mark the images that are copies of one in the `stored` sketches."""
    marked = np.zeros(len(thumbnails), bool)
    if len(stored):
        bands = stored[1:].reshape(BANDS, -1)
        wanted = _codes(thumbnails, int(stored[0]), bands.shape[1])
        for band, codes in zip(bands, wanted, strict=True):
            marked |= band.take(band.searchsorted(codes), mode="clip") == codes
    return marked


def _spacing(thumbnails: Array, copies: Array, order: Array) -> float:
    """Estimate how close unrelated images come. Shots from a fixed camera need a fine grid."""
    sample, among = order[:_SAMPLE], order[:_AMONG]
    sets = np.where(copies > 0, copies, -np.arange(len(copies)))
    squares = squared_distances(*(thumbnails[one].astype(np.float32) for one in (sample, among)))
    squares[sets[sample, None] == sets[among]] = (2 * LENGTH) ** 2
    return float(np.sqrt(np.sort(squares.min(axis=1))[int(CLOSEST * len(sample))]))


def _codes(thumbnails: Array, width: int, images: int) -> Array:
    """Return (BANDS, thumbnails) codes, for a checkpoint of so many images."""
    directions, shifts = _grid()
    to_cells = np.vstack([directions / width, shifts])  # For rows that end in a 1.
    codes = np.empty((len(thumbnails), BANDS), np.uint32)
    rows = np.ones((_BATCH, TERMS + 1), np.float32)
    for start in range(0, len(thumbnails), _BATCH):
        batch = thumbnails[start : start + _BATCH]
        rows[: len(batch), :TERMS] = batch
        is_odd = (rows[: len(batch)] @ to_cells).astype(np.int32).astype(np.uint8) & 1
        codes[start : start + _BATCH] = np.packbits(is_odd).view("<u4").reshape(-1, BANDS)
    return (codes.T * _HASH_FACTOR) >> max(0, BAND_BITS - SPARE_BITS - images.bit_length())


@cache
def _grid() -> tuple[Array, Array]:
    """Return directions of ±1, and each one's shift. SHAKE gives the same bytes for ever."""
    stream = shake_128(b"imagerec sketches").digest((TERMS + 1) * BANDS * BAND_BITS)
    draws = np.frombuffer(stream, np.uint8).reshape(TERMS + 1, -1).astype(np.float32)
    # The 1024 makes all cells' numbers positive, so that conversion to integers rounds them down.
    return np.sign(draws[1:] - 127.5), 1024 + draws[0] / 128
