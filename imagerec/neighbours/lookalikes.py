"""Clusters for a person to name: of one subject each, and in an order that eases the naming."""

import math

import numpy as np

from imagerec.neighbours.graph import nearest_neighbours
from imagerec.neighbours.kmeans import kmeans, spread_seeds
from imagerec.neighbours.vectors import map_blocks, unit
from imagerec.runtime.backend import Array, Random
from imagerec.runtime.threads import ThreadPool

NEIGHBOURS = 5
MOST_CLUSTERS = 200  # By default. Nobody wants to name more.


def default_count(images: int) -> int:
    """Ask for too many, since merging two folders is easy and splitting one is not."""
    return max(1, min(round(1.5 * math.sqrt(images)), images // 4, MOST_CLUSTERS))


def cluster_lookalikes(rows: Array, count: int, random: Random, pool: ThreadPool) -> list[Array]:
    """Return the places in each of up to `count` clusters, the most typical first.

    The largest cluster comes first, and then always the one that is most like the last.
    """
    rows = unit(rows)
    blended = _blended(rows, min(NEIGHBOURS, len(rows) // count - 1), random, pool)
    clusters = kmeans(blended, spread_seeds(blended, count, random), pool)
    centres, members = unit(clusters.centres), clusters.members
    return [
        members[n][np.argsort(-rows[members[n]] @ centres[n], kind="stable")]
        for n in _tour(centres, int(np.bincount(clusters.numbers).argmax()))
    ]


def _blended(rows: Array, neighbours: int, random: Random, pool: ThreadPool) -> Array:
    """Twice average each row with its neighbours, which draws it towards its own subject."""
    places = nearest_neighbours(rows, max(0, neighbours), random, pool).places

    def blend(rows: Array) -> Array:
        return map_blocks(
            lambda some: unit(rows[some] + rows[places[some]].sum(1)), len(rows), pool
        )

    return blend(blend(rows))


def _tour(centres: Array, start: int) -> list[int]:
    order, is_visited = [start], np.zeros(len(centres), bool)
    while len(order) < len(centres):
        is_visited[order[-1]] = True
        order.append(int(np.where(is_visited, -np.inf, centres @ centres[order[-1]]).argmax()))
    return order
