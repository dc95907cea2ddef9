"""Finds resized and recompressed copies, in time n log n."""

from collections.abc import Iterator

import numpy as np

from imagerec.backend import Array, Random, random_stream
from imagerec.data.dataset import Dataset

TOLERANCE = 0.1  # The distance between copies, at most, as a share of an image's own contrast.
SKETCH, TREES, LEAF = 64, 8, 128
_BATCH = 2048


def near_duplicates(images: Dataset) -> list[list[int]]:
    """Return the sets of images, by place, that are the same picture. All hashes must differ."""
    if len(images) < 2:
        return []
    random = random_stream(0)
    sketches, contrasts = _sketches(images, random)
    found = [
        _close_pairs(leaf, sketches, contrasts)
        for _ in range(TREES)
        for leaf in _leaves(np.arange(len(images)), sketches, random)
    ]
    candidates = np.unique(np.sort(np.concatenate(found), axis=1), axis=0)
    confirmed = []
    for start in range(0, len(candidates), _BATCH):
        pairs = candidates[start : start + _BATCH]
        distances = np.linalg.norm(_rows(images, pairs[:, 0]) - _rows(images, pairs[:, 1]), axis=1)
        confirmed += pairs[distances < TOLERANCE * contrasts[pairs].min(axis=1)].tolist()
    return _connected(confirmed)


def _rows(images: Dataset, chosen: Array | slice) -> Array:
    pixels = images.pixels(chosen)
    return pixels.reshape(len(pixels), -1).astype(np.float32)


def _sketches(images: Dataset, random: Random) -> tuple[Array, Array]:
    """Return a random projection of each image, which keeps distances, and its contrast.

    Contrast is the distance to a flat image or to the usual image, whichever is less: shots from a
    fixed camera are all alike, and only what sets one apart can mark its copy.
    """
    usual = _rows(images, slice(None, None, max(1, len(images) // _BATCH))).mean(axis=0)
    projection = random.standard_normal((len(usual), SKETCH), np.float32) / SKETCH**0.5
    sketches, contrasts = [], []
    for start in range(0, len(images), _BATCH):
        rows = _rows(images, slice(start, start + _BATCH))
        from_flat = np.linalg.norm(rows - rows.mean(axis=1, keepdims=True), axis=1)
        rows -= usual
        sketches.append(rows @ projection)
        contrasts.append(np.minimum(from_flat, np.linalg.norm(rows, axis=1)))
    return np.concatenate(sketches), np.concatenate(contrasts)


def _leaves(members: Array, sketches: Array, random: Random) -> Iterator[Array]:
    """Halve the set along random directions. Copies are rarely parted, and never in every tree."""
    if len(members) <= LEAF:
        yield members
        return
    heights = sketches[members] @ random.standard_normal(SKETCH, np.float32)
    for half in np.array_split(members[heights.argsort()], 2):
        yield from _leaves(half, sketches, random)


def _close_pairs(leaf: Array, sketches: Array, contrasts: Array) -> Array:
    """Pair each image with its nearest later one, if their sketches are close enough to check."""
    points = sketches[leaf]
    squares = (points * points).sum(axis=1)
    gaps = squares[:, None] + squares - 2 * points @ points.T
    gaps[np.tri(len(leaf), dtype=bool)] = np.inf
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
