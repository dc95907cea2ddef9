"""k-means, by Lloyd's rounds from a choice of seeds."""

import math
from typing import NamedTuple

import numpy as np

from imagerec.neighbours.vectors import map_blocks, members_of
from imagerec.runtime.backend import Array, Random
from imagerec.runtime.threads import ThreadPool

SEEDING_ROWS = 4096  # Seeds are chosen from a sample of at least this size.
SETTLED = 0.002  # The rounds end when no more than this share of the rows changes cluster.


class Clusters(NamedTuple):
    centres: Array  # (clusters, features). Each is the mean of its rows.
    numbers: Array  # Each row's cluster.

    @property
    def members(self) -> list[Array]:
        return members_of(self.numbers, len(self.centres))


def kmeans(rows: Array, seeds: Array, pool: ThreadPool, rounds: int = 30) -> Clusters:
    """Return a cluster for each seed that still has rows at the end."""
    clusters = _one_round(rows, seeds, pool)
    for _ in range(rounds - 1):
        before, clusters = clusters, _one_round(rows, clusters.centres, pool)
        if np.mean(before.numbers != clusters.numbers) <= SETTLED:
            break
    return clusters


def spread_seeds(rows: Array, count: int, random: Random) -> Array:
    """Greedy k-means++: draw a few rows that are far from the seeds so far, and keep the best."""
    rows = rows[random.permutation(len(rows))[: max(SEEDING_ROWS, 4 * count)]]
    squares = np.vecdot(rows, rows)

    def squared_distances(places: Array) -> Array:
        result: Array = squares[places, None] - 2 * rows[places] @ rows.T + squares
        return result.clip(0)

    chosen, trials = [0], 2 + int(math.log(count))
    to_seeds = squared_distances(np.array(chosen))[0]
    for draws in random.random((min(count, len(rows)) - 1, trials)):
        totals = to_seeds.cumsum(dtype=np.float64)
        candidates = totals.searchsorted(draws * totals[-1])
        outcomes = np.minimum(squared_distances(candidates), to_seeds)
        best = outcomes.sum(axis=1).argmin()
        chosen.append(candidates[best])
        to_seeds = outcomes[best]
    return rows[chosen]


def nearness(rows: Array, centres: Array) -> Array:
    """Return x·c − |c|²/2 for each row and centre. Since |x − c|² = |x|² − 2·that, most wins."""
    products: Array = rows @ centres.T
    products -= np.vecdot(centres, centres) / 2
    return products


def _one_round(rows: Array, centres: Array, pool: ThreadPool) -> Clusters:
    nearest = map_blocks(lambda block: nearness(rows[block], centres).argmax(1), len(rows), pool)
    members = [one for one in members_of(nearest, len(centres)) if len(one)]
    means = [np.add.reduce(rows[one]) / len(one) for one in members]
    renumbered = (np.bincount(nearest) > 0).cumsum() - 1
    return Clusters(np.array(means), renumbered[nearest])
