import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from imagerec.neighbours.lookalikes import cluster_lookalikes, default_count
from imagerec.runtime.threads import ThreadPool


def clustered(rows, count):
    return cluster_lookalikes(rows.astype("f"), count, np.random.default_rng(0), ThreadPool(1))


def test_the_largest_comes_first_then_the_most_alike_and_odd_images_last():
    angles = np.repeat([0.0, 2.0, 0.5, 1.2], [20, 30, 15, 10])
    angles += np.random.default_rng(0).uniform(-0.01, 0.01, len(angles))
    angles[25] += 0.2
    found = clustered(np.c_[np.cos(angles), np.sin(angles)], 4)
    assert [len(one) for one in found] == [30, 10, 15, 20]
    assert found[0][-1] == 25


@given(st.integers(1, 25), st.integers(1, 30), st.integers(1, 3))
def test_every_image_is_in_exactly_one_cluster(images, count, values):
    found = clustered(np.random.default_rng(images).integers(values, size=(images, 3)), count)
    assert len(found) <= count and all(map(len, found))
    assert sorted(np.concatenate(found)) == list(range(images))


@pytest.mark.parametrize(("images", "count"), [(1, 1), (12, 3), (1000, 47), (100_000, 200)])
def test_the_default_follows_the_number_of_images(images, count):
    assert default_count(images) == count
