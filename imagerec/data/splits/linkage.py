"""Single linkage within blocks of nearby points, in time n log n."""

import math
from typing import NamedTuple

import numpy as np

from imagerec.data.splits.thumbnails import LENGTH, squared_distances
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool

PAIRS = 1 << 22  # Compared in one attempt, unless that would make the blocks too small.
SMALL_BLOCK = 128
_BATCH, _PART = 1 << 10, 1 << 14  # Points that are multiplied together, and linked together.


class Tour(NamedTuple):
    """Points in the order in which Prim's algorithm visits them, and the link that reached each.

    The link of a block's first point is infinite. Two points fall in one cluster at the length of
    the longest link between them on the tour, so every cluster is one stretch of it.
    """

    points: Array
    links: Array


def halvings(count: int) -> int:
    """Return how often to halve so many points, to get blocks in which all pairs are compared."""
    return math.ceil(math.log2(max(1, min(count / SMALL_BLOCK, count * count / PAIRS))))


def tour(rows: Array, order: Array, attempts: range, pool: ThreadPool) -> Tour:
    """Link the rounded rows that `order` lists. Each attempt cuts them into other blocks."""
    divisions = pool.map(lambda attempt: _blocks(rows, order, attempt), attempts)
    parts = max(1, len(order) // _PART)
    work = [part for blocks in divisions for part in np.array_split(blocks, parts)]
    return joined(pool.map(lambda blocks: _visit(rows, blocks), work))


def joined(tours: list[Tour]) -> Tour:
    return Tour(*map(np.concatenate, zip(*tours, strict=True)))


def _blocks(rows: Array, order: Array, attempt: int) -> Array:
    """Halve the points repeatedly at a median. Close ones are seldom parted in every attempt."""
    depth = halvings(len(order))
    blocks = np.resize(order, (1, math.ceil(len(order) / 2**depth) << depth))  # A few come twice.
    # The lines between random points run where the data spreads widely, and so part few copies.
    ends = rows[order.take(np.arange(2 * depth) + 2 * depth * attempt, mode="wrap")].astype(float)
    directions = np.rint(LENGTH * np.linalg.qr((ends[::2] - ends[1::2]).T).Q).astype(np.float32)
    batches = (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))
    heights = np.concatenate([batch.astype(np.float32) @ directions for batch in batches])
    for level in range(depth):
        middle = blocks.shape[1] // 2
        lower_first = heights[:, level % heights.shape[1]][blocks].argpartition(middle, axis=1)
        blocks = np.take_along_axis(blocks, lower_first, axis=1).reshape(-1, middle)
    return blocks


def _visit(rows: Array, blocks: Array) -> Tour:
    """Run Prim's algorithm on all the (count, size) blocks at once."""
    count, size = blocks.shape
    squares = np.empty((count, size, size), np.float32)
    for start in range(0, count, step := max(1, _BATCH // size)):
        points = rows[blocks[start : start + step]].astype(np.float32)
        squared_distances(points, points, out=squares[start : start + step])

    # Read as integers, positive floats keep their order. A visited point is marked with -1, which
    # survives a signed minimum and never wins an unsigned one.
    distances = squares.view(np.int32).reshape(-1, size)
    reach = np.full((count, size), np.inf, np.float32).view(np.int32)
    flat, unsigned, firsts = reach.ravel(), reach.view(np.uint32), np.arange(count) * size
    visits, links = np.empty((size, count), np.intp), np.empty((size, count), np.int32)
    for turn in range(size):
        visits[turn] = nearest = firsts + unsigned.argmin(axis=1)
        links[turn] = flat[nearest]
        flat[nearest] = -1
        np.minimum(reach, distances.take(nearest, axis=0), out=reach)
    return Tour(blocks.ravel()[visits.T.ravel()], np.sqrt(links.T.ravel().view(np.float32)))
