import numpy as np
import pytest
from helpers import picture
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scenes import exposed, fixed_camera, inputs, panned, resaved, scene

from imagerec.data.splits import linkage
from imagerec.data.splits.clusters import clusters
from imagerec.data.splits.copies import find_copies
from imagerec.data.splits.thumbnails import LENGTH, TERMS, content_order, rounded_rows, thumbnails
from imagerec.runtime.threads import ThreadPool


def found(pixels, labels=None, features=None, threads=1):
    with ThreadPool(threads) as pool:
        return find_copies(thumbnails(pixels), features, pool, labels)


def sets_of(numbers):
    return {frozenset(np.flatnonzero(numbers == one).tolist()) for one in set(numbers) - {0}}


def with_copies(random, change, counts, singles=100):
    images = [change(one, n) for count in counts for one in [scene(random)] for n in range(count)]
    truth = np.append(np.repeat(np.arange(len(counts)) + 1, counts), np.zeros(singles, int))
    return inputs(images + [scene(random) for _ in range(singles)]), truth


@pytest.fixture
def _in_blocks(monkeypatch):
    monkeypatch.setattr(linkage, "PAIRS", 1)
    monkeypatch.setattr(linkage, "SMALL_BLOCK", 32)


@given(st.integers(1, 40), st.integers(1, 40), st.sampled_from([1, 3]))
def test_a_thumbnail_ignores_its_batch_type_and_exposure(height, width, channels):
    pixels = np.random.default_rng(0).integers(0, 256, (7, height, width, channels), np.uint8)
    rows = thumbnails(pixels)
    assert rows.shape == (7, TERMS) and thumbnails(pixels[:0]).shape == (0, TERMS)
    assert_array_equal(rows, np.concatenate([thumbnails(one[None]) for one in pixels]))
    assert_allclose(thumbnails(pixels.astype(np.float32) / 2 + 20), rows, atol=1)
    assert not thumbnails(np.full_like(pixels, 255)).any()


def test_a_thumbnail_of_one_wave_is_one_term():
    wave = 128 + 100 * np.cos(np.pi * (np.arange(200) + 0.5) / 200)
    assert thumbnails(np.tile(wave[:, None], (1, 30, 1, 1))).tolist() == [[LENGTH] + [0] * 127]


@pytest.mark.parametrize(
    ("change", "counts"), [(resaved, [2, 3, 5]), (exposed, [2, 5, 5]), (panned, [2, 9, 60])]
)
def test_copies_form_sets_and_other_images_none(random, change, counts):
    pixels, truth = with_copies(random, change, counts)
    assert sets_of(found(pixels, np.zeros(len(truth), int))) == sets_of(truth)


@pytest.mark.usefixtures("_in_blocks")
@pytest.mark.parametrize("counts", [[2, 3], [2] * 40 + [5] * 20])
def test_a_search_in_blocks_finds_the_same_sets_in_any_order_on_any_cores(random, counts):
    pixels, truth = with_copies(random, resaved, counts, 300)
    numbers, order = found(pixels), random.permutation(len(pixels))
    assert sets_of(numbers) == sets_of(truth)
    assert_array_equal(found(pixels[order], threads=3), numbers[order])


def test_features_find_what_thumbnails_miss(random):
    truth = np.repeat(np.arange(30) + 1, 3)
    features = 5 + random.normal(size=(31, 45))[truth] + 0.5 * random.normal(size=(90, 45))
    pixels = inputs([scene(random) for _ in truth])
    assert not found(pixels).any()
    assert sets_of(found(pixels, features=features)) == sets_of(truth)


@pytest.mark.parametrize("count", [2, 4, 30])
@pytest.mark.parametrize("side", [12, 56])
def test_a_class_of_similar_pictures_is_no_set(random, side, count):
    labels = np.repeat(range(3), count)
    pixels = np.stack([picture(kind, random, side) for kind in labels])[..., None]
    assert not found(pixels, labels).any()
    assert count == 2 or not found(pixels).any()


def test_shots_from_fixed_cameras_do_not_chain(random):
    pixels = np.concatenate([fixed_camera(random, 40) for _ in range(6)])
    assert max(map(len, sets_of(found(pixels, np.arange(240) % 2))), default=0) <= 6


@pytest.mark.parametrize("shape", [(0, 4, 4, 1), (1, 4, 4, 3), (9, 1, 1, 3), (9, 8, 8, 1)])
def test_flat_and_too_few_images_have_no_copies(shape):
    levels = np.arange(shape[0], dtype=np.uint8).reshape(-1, 1, 1, 1)
    assert found(levels + np.zeros(shape, np.uint8)).tolist() == [0] * shape[0]


@given(st.integers(3, 40), st.integers(0, 99))
def test_each_gap_is_the_nearest_outside_point_over_the_longest_inner_link(count, seed):
    rows = rounded_rows(np.random.default_rng(seed).normal(size=(count, 5)))
    distances = np.linalg.norm(rows[:, None].astype(float) - rows, axis=2)
    bottlenecks = distances  # The longest link on the best path between two points.
    for via in range(count):
        bottlenecks = np.minimum(
            bottlenecks, np.maximum(bottlenecks[via, :, None], bottlenecks[via])
        )
    listed = list(clusters(rows, content_order(rows), False, ThreadPool(1)))
    assert len(listed) == count - 2
    for members, gap in listed:
        outer = np.delete(distances[members], members, axis=1).min()
        assert gap == pytest.approx(outer / bottlenecks[np.ix_(members, members)].max(), rel=1e-5)
