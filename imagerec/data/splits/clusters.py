"""Finds clusters that a gap sets apart from all other points.

No fixed distance tells copies from images that are merely alike, but a gap does. In single linkage,
a cluster's gap is its distance to the nearest other point over its longest inner link. Images that
are merely alike have further ones nearly as close, and so no gap.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from imagerec.data.splits.linkage import Tour, halvings, joined, tour
from imagerec.data.splits.thumbnails import LENGTH
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool

LARGEST = 128
CLEAR_GAP = 2.0
SHORTEST_LINK = 0.01 * LENGTH  # Shorter links are mostly rounding, and their ratios mean nothing.
QUICK_ATTEMPTS, ALL_ATTEMPTS = 2, 12
WORTH_ALL_ATTEMPTS = 0.025  # The share of the points that are in clear clusters.


class Cluster(NamedTuple):
    members: list[int]
    gap: float


def clusters(rows: Array, order: Array, thorough: bool, pool: ThreadPool) -> Iterable[Cluster]:
    """Give the clusters among the rounded rows that `order` lists, each before any that holds it.

    In a large set only clear clusters are sought, unless they are common or `thorough` is set.
    """
    if not halvings(len(order)):
        return _merge(tour(rows, order, range(1), pool), order)
    quick = tour(rows, order, range(QUICK_ATTEMPTS), pool)
    found = list(_merge(quick, _clearly_clustered(quick)))
    clear = {point for members, gap in found if gap > CLEAR_GAP for point in members}
    if not thorough and len(clear) < WORTH_ALL_ATTEMPTS * len(order):
        return found
    more = tour(rows, order, range(QUICK_ATTEMPTS, ALL_ATTEMPTS), pool)
    return _merge(joined([quick, more]), order)


def _merge(found: Tour, suspects: Array) -> Iterator[Cluster]:
    """Run Kruskal's algorithm on the links of all attempts, for clusters of suspects alone.

    A cluster that looks isolated in one block may have a close neighbour in another.
    """
    is_suspect = np.isin(found.points, suspects, kind="table")
    places = np.flatnonzero((is_suspect[:-1] | is_suspect[1:]) & (found.links[1:] < np.inf))
    places = places[found.links[places + 1].argsort(kind="stable")]
    ends = found.points[places].tolist(), found.points[places + 1].tolist()
    # Each point's cluster and its longest link. A cluster is dropped when it can yield no more.
    growing = {point: ([point], SHORTEST_LINK) for point in suspects.tolist()}
    for first, second, length in zip(*ends, found.links[places + 1].tolist(), strict=True):
        sides = growing.get(first), growing.get(second)
        if sides[0] is sides[1]:
            continue
        members: list[int] = []
        for points, longest in filter(None, sides):
            members += points
            if len(points) > 1:
                yield Cluster(points, length / longest)
        if all(sides) and len(members) <= LARGEST:
            growing.update(dict.fromkeys(members, (members, max(length, SHORTEST_LINK))))
        else:
            for point in members:
                del growing[point]


def _clearly_clustered(found: Tour) -> Array:
    """Return the points of the stretches whose links are much shorter than those at their ends."""
    links = np.append(found.links, np.float64(np.inf))
    inner = np.flatnonzero(links < np.inf)
    starts, stops = _next_longer(links, inner, -1), _next_longer(links, inner, 1)
    outer = np.minimum(links[starts], links[stops])
    is_clear = (outer > CLEAR_GAP * links[inner]) & (outer < np.inf)
    opened, closed = (np.bincount(at[is_clear], minlength=len(links)) for at in (starts, stops))
    return np.unique(found.points[(opened - closed).cumsum()[:-1] > 0])


def _next_longer(links: Array, places: Array, direction: int) -> Array:
    """For the links at `places`, return the place of the next longer one in that direction."""
    found, seeking = np.arange(len(links)) + direction, places
    while len(seeking := seeking[links[found[seeking]] <= links[seeking]]):
        found[seeking] = found[found[seeking]]  # Skip all that the shorter link has passed over.
    return found[places]
