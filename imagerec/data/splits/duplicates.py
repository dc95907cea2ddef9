"""Finds resized and recompressed copies, in time n log n."""

import math
from collections.abc import Iterator

import numpy as np

from imagerec.data.dataset import Dataset
from imagerec.runtime.backend import Array, Random, random_stream
from imagerec.runtime.threads import ThreadPool

TOLERANCE = 0.1  # The distance between copies, at most, as a share of an image's own contrast.
SKETCH, TREES, LEAF = 64, 8, 128
_BATCH = 2048
_NOT_LATER = np.where(np.tri(LEAF), np.float32(np.inf), 0)


def near_duplicates(images: Dataset, pool: ThreadPool) -> list[list[int]]:
    """Return the sets of images, by place, that are the same picture. All hashes must differ."""
    if len(images) < 2:
        return []
    random = random_stream(0)
    sketches, contrasts = _sketches(images, random, pool)
    depth = max(0, math.ceil(math.log2(len(images) / LEAF)))

    def search(directions: Array) -> Array:
        leaves = _leaves(np.arange(len(images)), directions @ sketches.T)
        return np.concatenate([_close_pairs(leaf, sketches, contrasts) for leaf in leaves])

    found = pool.map(search, list(random.standard_normal((TREES, depth, SKETCH), np.float32)))
    candidates = np.unique(np.sort(np.concatenate(found), axis=1), axis=0)
    confirmed = []
    for start in range(0, len(candidates), _BATCH):
        pairs = candidates[start : start + _BATCH]
        distances = _lengths(_rows(images, pairs[:, 0]) - _rows(images, pairs[:, 1]))
        confirmed += pairs[distances < TOLERANCE * contrasts[pairs].min(axis=1)].tolist()
    return _connected(confirmed)


def _rows(images: Dataset, chosen: Array | slice) -> Array:
    pixels = images.pixels(chosen)
    return pixels.reshape(len(pixels), -1).astype(np.float32)


def _sketches(images: Dataset, random: Random, pool: ThreadPool) -> tuple[Array, Array]:
    """Return a random projection of each image, which keeps distances, and its contrast.

    Contrast is the distance to a flat image or to the usual image, whichever is less: shots from a
    fixed camera are all alike, and only what sets one apart can mark its copy.
    """
    usual = _rows(images, slice(None, None, max(1, len(images) // _BATCH))).mean(axis=0)
    projection = random.standard_normal((len(usual), SKETCH), np.float32) / SKETCH**0.5

    def sketch(start: int) -> tuple[Array, Array]:
        rows = _rows(images, slice(start, start + _BATCH))
        from_flat = _lengths(rows - rows.mean(axis=1, keepdims=True))
        rows -= usual
        return rows @ projection, np.minimum(from_flat, _lengths(rows))

    sketches, contrasts = zip(*pool.map(sketch, range(0, len(images), _BATCH)), strict=True)
    return np.concatenate(sketches), np.concatenate(contrasts)


def _lengths(rows: Array) -> Array:
    lengths: Array = np.sqrt(np.vecdot(rows, rows))
    return lengths


def _leaves(members: Array, heights: Array) -> Iterator[Array]:
    """Halve the set by each row of heights. Copies are rarely parted, and never in every tree."""
    if not len(heights):
        yield members
        return
    middle = len(members) // 2
    members = members[heights[0, members].argpartition(middle)]
    yield from _leaves(members[:middle], heights[1:])
    yield from _leaves(members[middle:], heights[1:])


def _close_pairs(leaf: Array, sketches: Array, contrasts: Array) -> Array:
    """Pair each image with its nearest later one, if their sketches are close enough to check."""
    points = sketches[leaf]
    squares = (points * points).sum(axis=1)
    gaps = squares[:, None] + squares - 2 * points @ points.T
    gaps += _NOT_LATER[: len(leaf), : len(leaf)]
    is_close = gaps.min(axis=1) < (1.5 * TOLERANCE * contrasts[leaf]) ** 2
    pairs: Array = np.column_stack([leaf, leaf[gaps.argmin(axis=1)]])[is_close]
    return pairs


def _connected(pairs: list[list[int]]) -> list[list[int]]:
    sets: dict[int, list[int]] = {}
    for pair in pairs:
        smaller, larger = sorted((sets.setdefault(one, [one]) for one in pair), key=len)
        if smaller is not larger:
            larger += smaller
            sets.update(dict.fromkeys(smaller, larger))
    return sorted(sorted(members) for first, members in sets.items() if first == members[0])
