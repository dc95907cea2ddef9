"""Each row's nearest neighbours, found without comparing all pairs."""

from typing import NamedTuple

import numpy as np

from imagerec.neighbours.kmeans import kmeans, nearness
from imagerec.runtime.backend import Array, Random
from imagerec.runtime.threads import ThreadPool

CELL = 256  # Rows that share their candidates for neighbours.
CANDIDATES = 1536
EXACT_ROWS = 5000  # Up to here every row is a candidate.


class Neighbours(NamedTuple):
    """Both arrays are (rows, neighbours), in no order. A row is not its own neighbour."""

    places: Array
    cosines: Array


def nearest_neighbours(rows: Array, count: int, random: Random, pool: ThreadPool) -> Neighbours:
    """Search rows of length 1. k-means divides them into cells, and each looks in the nearest."""
    count = min(count, len(rows) - 1)
    places, cosines = np.empty((len(rows), count), np.intp), np.empty((len(rows), count), "f")
    cells = _cells(rows, random, pool)
    centres = np.array([rows[cell].mean(axis=0) for cell in cells])
    sizes = np.array([len(cell) for cell in cells])
    wanted = len(rows) if len(rows) <= EXACT_ROWS else CANDIDATES

    def search(number: int) -> None:
        closeness = nearness(centres[number : number + 1], centres)[0]
        closeness[number] = np.inf
        order, own = np.argsort(-closeness), cells[number]
        enough = sizes[order].cumsum().searchsorted(wanted) + 1
        candidates = np.concatenate([cells[one] for one in order[:enough]])
        distances = -rows[own] @ rows[candidates].T
        np.fill_diagonal(distances, np.inf)  # The cell's own rows come first.
        best = distances.argpartition(count, axis=1)[:, :count]
        places[own], cosines[own] = candidates[best], -np.take_along_axis(distances, best, axis=1)

    pool.map(search, range(len(cells)))
    return Neighbours(places, cosines)


def _cells(rows: Array, random: Random, pool: ThreadPool) -> list[Array]:
    """Large clusters are cut up, so that even identical rows take linear time."""
    clusters = [np.arange(len(rows))]
    if len(rows) > EXACT_ROWS:
        seeds = rows[random.permutation(len(rows))[: len(rows) // CELL]]
        clusters = kmeans(rows, seeds, pool, rounds=3).members
    return [cell for one in clusters for cell in np.array_split(one, len(one) // (2 * CELL) + 1)]
