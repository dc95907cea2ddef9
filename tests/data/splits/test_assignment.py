import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from imagerec.data.splits.assignment import assign_folds, hold_out, split_keys


def held(hashes, labels, groups=None, fraction=0.2, seed=0):
    groups = np.zeros(len(hashes)) if groups is None else groups
    ranks = split_keys(np.array(hashes, "u8"), np.array(groups, "u8"), seed)
    return hold_out(ranks, np.array(labels), fraction, np.zeros(len(hashes), bool))


@given(st.lists(st.integers(1, 60), min_size=2, max_size=5), st.integers(0, 9))
def test_the_split_is_stratified_and_ignores_order(sizes, seed):
    labels = np.repeat(range(len(sizes)), sizes)
    hashes, order = np.arange(len(labels)), np.random.default_rng(0).permutation(len(labels))
    mask = held(hashes, labels, seed=seed)
    expected = [max(1, round(size / 5)) if size > 1 else 0 for size in sizes]
    assert np.bincount(labels[mask], minlength=len(sizes)).tolist() == expected
    assert (held(hashes[order], labels[order], seed=seed) == mask[order]).all()


@given(st.integers(10, 200))
def test_a_new_image_moves_at_most_one_other(size):
    before, after = (held(range(n), np.arange(n) % 2) for n in (size, size + 1))
    assert (before != after[:-1]).sum() <= 1


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2), st.integers(0, 30)), min_size=2))
def test_copies_and_groups_stay_together_and_every_class_trains(images):
    hashes, labels, groups = np.array(images).T
    mask = held(hashes, labels, groups)
    assert not set(hashes[mask]) & set(hashes[~mask])
    assert not set(groups[mask]) & set(groups[~mask]) - {0}
    assert set(labels[~mask]) == set(labels)


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 20)), min_size=1))
def test_folds_keep_groups_whole_and_spread_each_class(images):
    labels, groups = np.array(images).T
    hashes = np.arange(len(labels), dtype="u8")
    folds = assign_folds(split_keys(hashes, groups.astype("u8") + 1, 0), labels, 3)
    assert all(len(set(folds[groups == group])) == 1 for group in groups)
    folds = assign_folds(hashes, labels, 3)
    assert all(np.ptp(np.bincount(folds[labels == one], minlength=3)) <= 1 for one in labels)
    assert np.ptp(np.bincount(folds, minlength=3)) <= 1


def test_single_images_fill_the_folds_that_groups_left_emptier():
    ranks = np.array([7, 7, 7, 7, 8, 8, 1, 2, 3, 4, 5, 6], "u8")
    assert np.bincount(assign_folds(ranks, np.zeros(12, int), 3)).tolist() == [4, 4, 4]


@given(st.integers(0, 20))
def test_a_dominant_group_is_not_held_out(seed):
    groups = np.repeat([1, 2, 3, 4], [57, 3, 57, 3])
    assert held(range(120), groups > 2, groups, seed=seed).sum() == 6
