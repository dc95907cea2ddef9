import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from imagerec.neighbours.kmeans import kmeans, spread_seeds
from imagerec.runtime.threads import ThreadPool


def clustered(rows, count, threads=1):
    with ThreadPool(threads) as pool:
        return kmeans(rows, spread_seeds(rows, count, np.random.default_rng(0)), pool)


def test_separate_blobs_of_unequal_sizes_are_found():
    truth = np.repeat(np.arange(6), [2000, 500, 100, 30, 10, 10])
    rows = 30 * np.eye(6)[truth] + np.random.default_rng(0).standard_normal((len(truth), 6)) / 4
    numbers = clustered(rows.astype("f"), 6).numbers
    assert len({*zip(truth, numbers, strict=True)}) == len({*numbers}) == 6


@given(st.integers(1, 30), st.integers(1, 40), st.integers(1, 4))
def test_each_centre_is_the_mean_of_one_or_more_rows(images, count, values):
    rows = np.random.default_rng(images).integers(values, size=(images, 2)).astype("f")
    clusters = clustered(rows, count)
    assert len(clusters.centres) == min(count, len(np.unique(rows, axis=0)))
    assert_allclose(clusters.centres, [rows[one].mean(0) for one in clusters.members], atol=1e-6)


def test_threads_change_nothing():
    rows = np.random.default_rng(0).standard_normal((3000, 8), "f")
    assert_array_equal(clustered(rows, 9).centres, clustered(rows, 9, threads=3).centres)
