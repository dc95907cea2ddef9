import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from imagerec.data.splits.assignment import assign_folds, hold_out, split_keys


def held(hashes, labels, groups=None, fraction=0.2, seed=0):
    groups = np.zeros(len(hashes)) if groups is None else groups
    keys = split_keys(np.array(hashes, "u8"), np.array(groups, "u8"), seed)
    return hold_out(keys, np.array(labels), fraction, np.zeros(len(hashes), bool))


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
    keys = np.array([7, 7, 7, 7, 8, 8, 1, 2, 3, 4, 5, 6], "u8")
    assert np.bincount(assign_folds(keys, np.zeros(12, int), 3)).tolist() == [4, 4, 4]


@given(st.integers(0, 20))
def test_a_dominant_group_is_not_held_out(seed):
    groups = np.repeat([1, 2, 3, 4], [57, 3, 57, 3])
    assert held(range(120), groups > 2, groups, seed=seed).sum() == 6


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 9)), min_size=1), st.integers(0, 9))
def test_a_set_of_copies_shares_a_key_and_leaves_the_others_alone(images, seed):
    hashes, copies = np.array(images, "u8").T
    groups = np.zeros_like(hashes)
    plain, keys = (split_keys(hashes, groups, seed, one) for one in (None, copies))
    assert all(len(set(keys[copies == one])) == 1 for one in set(copies) - {0})
    assert all(len(set(keys[hashes == one])) == 1 for one in hashes)
    is_apart = ~np.isin(hashes, hashes[copies > 0])
    assert (keys[is_apart] == plain[is_apart]).all()


def test_large_sets_are_held_out_no_more_often_than_single_images():
    hashes, copies = np.arange(2000, dtype="u8"), np.append(np.arange(1000) // 10 + 1, [0] * 1000)
    keys = split_keys(hashes, 0 * hashes, 0, copies)
    assert 0.1 < hold_out(keys, 0 * copies, 0.2, hashes < 0)[:1000].mean() < 0.3


def test_copies_join_groups_but_do_not_chain_them_all():
    hashes = np.arange(400, dtype="u8")
    keys = split_keys(hashes, hashes // 4 + 1, 0, (hashes + 1) // 2 + 1)
    assert set(np.unique(keys, return_counts=True)[1]) == {20}


def tagged(seed):
    """Common tags, and rare ones on two, three and five images."""
    random = np.random.default_rng(seed)
    rare = [random.permutation(200) < count for count in (0, 1, 2, 2, 3, 5)]
    return np.column_stack([random.random((200, 3)) < (0.6, 0.3, 0.1), *rare])


@given(st.integers(0, 999))
def test_each_tag_trains_and_validates_if_it_can(seed):
    tags = tagged(seed)
    mask = held(range(200), tags, seed=seed)
    assert (tags[~mask].any(axis=0) == tags.any(axis=0)).all()
    assert (tags[mask].any(axis=0) == (tags.sum(axis=0) > 1)).all()
    assert 36 <= mask.sum() <= 48


@given(st.integers(0, 999))
def test_folds_spread_each_tag(seed):
    tags, keys = tagged(seed), np.arange(200, dtype="u8").clip(0, 196)
    folds = assign_folds(keys, tags, 5)
    counts = np.array([tags[folds == fold].sum(axis=0) for fold in range(5)])
    assert len(set(folds[196:])) == 1 and np.ptp(np.bincount(folds)) <= 6
    assert np.ptp(counts, axis=0).max() <= 4
