import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from imagerec.neighbours import spreading
from imagerec.neighbours.graph import nearest_neighbours
from imagerec.neighbours.spreading import spread_labels
from imagerec.neighbours.vectors import unit
from imagerec.runtime.threads import ThreadPool

POOL = ThreadPool(1)


def blobs(counts, seed, distance=8):
    classes = np.repeat(np.arange(len(counts)), counts)
    noise = np.random.default_rng(seed).standard_normal((len(classes), 16))
    return distance * np.eye(16)[classes] + noise, classes


def test_the_steps_approach_the_closed_form(monkeypatch):
    monkeypatch.setattr(spreading, "STEPS", 200)
    rows = unit(blobs([20, 20], 0, distance=2)[0])
    graph = nearest_neighbours(rows, 4, np.random.default_rng(0), POOL)
    weights = np.zeros((40, 40))
    np.put_along_axis(weights, graph.places, graph.cosines**3, axis=1)
    weights += weights.T
    scale = weights.sum(axis=1) ** -0.5
    expected = np.linalg.solve(np.eye(40) - 0.9 * weights * scale * scale[:, None], np.eye(40, 3))
    assert_allclose(spreading._spread(graph, np.eye(3, dtype="f"), POOL), expected, atol=1e-4)


@pytest.mark.parametrize("labels", [1, 3])
def test_a_few_labels_reach_their_clusters_under_their_own_numbers(labels):
    (labelled, classes), (unlabelled, truth) = blobs([labels] * 3, 0), blobs([50] * 3, 1)
    places, targets = spread_labels(labelled, 2 * classes + 1, unlabelled, POOL)
    assert len(places) > 140
    assert_array_equal(targets, 2 * truth[places] + 1)


def test_a_common_class_does_not_crowd_out_the_others():
    found = spread_labels(*blobs([3] * 5, 0), blobs([500, 20, 20, 20, 20], 1)[0], POOL)
    assert np.bincount(found.targets).tolist() == [20] * 5


def test_images_of_other_classes_get_no_label():
    unlabelled, truth = blobs([40] * 5, 1)
    places, targets = spread_labels(*blobs([3] * 3, 0), unlabelled, POOL)
    assert len(places) > 100
    assert_array_equal(targets, truth[places])


def test_labels_that_cut_across_the_clusters_are_not_spread():
    labelled = blobs([6, 6], 0)[0]
    assert not len(spread_labels(labelled, np.arange(12) % 2, blobs([50, 50], 1)[0], POOL).places)


def test_labels_that_already_suffice_are_not_spread():
    assert not len(spread_labels(*blobs([30, 30], 0), blobs([99, 99], 1)[0], POOL).places)
    assert not len(spread_labels(*blobs([3, 3], 0), blobs([4, 4], 1)[0], POOL).places)


@pytest.mark.parametrize(
    ("labels", "unlabelled"), [([3], 9), ([3, 3], 0), ([1, 1], 1), ([1, 4], 5)]
)
def test_identical_or_missing_images_do_no_harm(labels, unlabelled):
    labelled, classes = blobs(labels, 0)
    found = spread_labels(0 * labelled, classes, np.zeros((unlabelled, 16)), POOL)
    assert not len(found.places)


def test_only_a_sample_of_very_many_images_is_used(monkeypatch):
    monkeypatch.setattr(spreading, "MOST_UNLABELLED", 60)
    unlabelled, truth = blobs([100, 100], 1)
    places, targets = spread_labels(*blobs([3, 3], 0), unlabelled, POOL)
    assert 40 < len(places) <= 60
    assert_array_equal(targets, truth[places])
