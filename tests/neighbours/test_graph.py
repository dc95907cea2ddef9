import numpy as np
import pytest
from numpy.testing import assert_allclose

from imagerec.neighbours import graph
from imagerec.neighbours.graph import nearest_neighbours
from imagerec.neighbours.vectors import unit
from imagerec.runtime.threads import ThreadPool


def search(rows, count):
    return nearest_neighbours(rows, count, np.random.default_rng(0), ThreadPool(1))


def directions(count, width):
    return unit(np.random.default_rng(0).standard_normal((count, width), "f"))


@pytest.mark.parametrize("count", [1, 2, 6, 1200])
def test_a_small_set_is_searched_exactly(count):
    rows = directions(count, 8)
    found, cosines = search(rows, 5), rows @ rows.T - 9 * np.eye(count)
    assert_allclose(np.sort(found.cosines), np.sort(cosines)[:, max(1, count - 5) :], atol=1e-6)
    assert_allclose(np.take_along_axis(cosines, found.places, 1), found.cosines, atol=1e-6)


def test_a_large_set_finds_most_of_the_true_neighbours():
    rows = directions(2 * graph.EXACT_ROWS, 5)
    fifth_best = np.sort(rows[:300] @ rows.T)[:, -6:-5]
    assert np.mean(search(rows, 5).cosines[:300] >= fifth_best - 1e-6) > 0.9


def test_identical_rows_are_not_all_compared():
    count = 2 * graph.EXACT_ROWS
    places = search(np.tile(directions(1, 4), (count, 1)), 3).places
    cells = graph._cells(np.ones((count, 4), "f"), np.random.default_rng(0), ThreadPool(1))
    assert max(map(len, cells)) <= 2 * graph.CELL
    assert (places != np.arange(count)[:, None]).all()
