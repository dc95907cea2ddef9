"""Seeded, stratified splits that follow from the images' content alone."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from imagerec.runtime.backend import Array

JOINED_SHARE = 0.05  # Of all images, the most in several groups that copies join.


def default_fraction(images: int) -> float:
    """A fifth, but less of large sets, whose score is precise enough on 10 √n images."""
    return min(0.2, round(10 / math.sqrt(images), 2)) or 0.01


def split_keys(hashes: Array, groups: Array, seed: int, copies: Array | None = None) -> Array:
    """Give each image a random-looking split key. Images that share one form a unit.

    Images share a key if a hash, a group or a set of `copies` links them. 0 is no group or set.
    """
    keys = _scrambled(np.where(groups > 0, groups, hashes), seed)
    if groups.any():
        keys = _joined_by_hashes(keys, hashes)
    return _joined_by_copies(keys, copies, groups) if copies is not None and copies.any() else keys


def _joined_by_hashes(keys: Array, hashes: Array) -> Array:
    links = [np.unique(one, return_inverse=True)[1] for one in (hashes, keys)]
    while True:
        before = keys
        for link in links:
            lowest = np.full(len(keys), np.iinfo(np.uint64).max, np.uint64)
            np.minimum.at(lowest, link, keys)
            keys = lowest[link]
        if (keys == before).all():
            return keys


def _joined_by_copies(keys: Array, copies: Array, groups: Array) -> Array:
    """Sets may join groups only up to a size, or a few mistaken ones could chain them all."""
    units, unit_of, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    is_group = np.bincount(unit_of, groups > 0) > 0
    joined: dict[int, list[int]] = {}
    for _, tally in _units(copies[copies > 0], unit_of[copies > 0]):
        members = sorted({member for unit in tally for member in joined.get(unit, [unit])})
        if is_group[members].sum() < 2 or sizes[members].sum() <= JOINED_SHARE * len(keys):
            joined.update(dict.fromkeys(members, members))
    merged = {unit: members[0] for unit, members in joined.items() if len(members) > 1}
    # The lowest of several keys is low, so without a new one large units would be held out first.
    units[list(merged)] = _scrambled(units[list(merged.values())], 0)
    return units[unit_of]


def hold_out(keys: Array, labels: Array, fraction: float, must_train: Array) -> Array:
    """Return a mask of each class's units with the lowest keys, which make about `fraction` of it.

    New images leave the others' keys alone, so they displace only units at the threshold. Every
    class keeps an image for training, and gives one if it can. `labels` are class numbers, or a
    boolean matrix of images by tags.
    """
    if labels.ndim == 2:
        return _hold_out_tagged(keys, labels, fraction, must_train)
    sizes = np.bincount(labels).tolist()
    wanted = [max(1, round(fraction * size)) if size > 1 else 0 for size in sizes]
    taken = [0] * len(sizes)
    unfilled = {label for label, count in enumerate(wanted) if count}
    barred = set(keys[must_train].tolist())
    chosen, too_large = set(), []

    def take(key: int, unit: Counter[int]) -> None:
        if all(taken[label] + count < sizes[label] for label, count in unit.items()):
            chosen.add(key)
            for label, count in unit.items():
                taken[label] += count
                if taken[label] >= wanted[label]:
                    unfilled.discard(label)

    for key, unit in _units(keys, labels):
        if not unfilled:
            break
        if key not in barred and not unfilled.isdisjoint(unit):
            gaps = [(wanted[label] - taken[label], count) for label, count in unit.items()]
            if sum(abs(gap) - abs(gap - count) for gap, count in gaps) > 0:
                take(key, unit)
            else:
                too_large.append((key, unit))
    for key, unit in sorted(too_large, key=lambda item: item[1].total()):
        if not all(taken[label] for label in unit):
            take(key, unit)
    return np.fromiter(map(chosen.__contains__, keys.tolist()), bool, len(keys))


def _hold_out_tagged(keys: Array, tags: Array, fraction: float, must_train: Array) -> Array:
    """Split by each image's rarest tag, and then move a unit for any tag that one side lacks."""
    tags = _with_untagged(tags)
    totals = tags.sum(axis=0)
    rarest_first = totals.argsort(kind="stable")
    is_held = hold_out(keys, tags[:, rarest_first].argmax(axis=1), fraction, must_train)
    held, barred = tags[is_held].sum(axis=0), np.isin(keys, keys[must_train])
    for tag in rarest_first[totals[rarest_first] > 0]:
        if held[tag] == totals[tag]:
            is_held[keys == keys[tags[:, tag]].max()] = False
            held = tags[is_held].sum(axis=0)
    for tag in rarest_first:
        for key in np.unique(keys[tags[:, tag] & ~barred]) if not held[tag] else []:
            more = held + tags[keys == key].sum(axis=0)
            if ((more < totals) | (more == held)).all():
                is_held[keys == key], held = True, more
                break
    return is_held


def assign_folds(keys: Array, labels: Array, folds: int) -> Array:
    """Return each image's fold. A unit goes where its classes have the fewest images so far."""
    if labels.ndim == 2:
        return _assign_tagged(keys, _with_untagged(labels), folds)
    units, unit_of, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    fold_of = np.empty(len(units), np.intp)
    counts, totals = np.zeros((labels.max() + 1, folds), np.intp), np.zeros(folds, np.intp)
    is_single = sizes[unit_of] == 1
    larger = _units(keys[~is_single], labels[~is_single])
    for key, unit in sorted(larger, key=lambda item: -item[1].total()):
        classes, images = list(unit), np.array(list(unit.values()))
        fold = np.lexsort((totals, images @ counts[classes]))[0]
        fold_of[units.searchsorted(np.uint64(key))] = fold
        counts[classes, fold] += images
        totals[fold] += unit.total()

    # Single images fill each class's folds level by level, the emptiest fold first.
    singles = np.flatnonzero(is_single)
    singles = singles[np.lexsort((keys[singles], labels[singles]))]
    ends = np.bincount(labels[singles], minlength=len(counts)).cumsum()
    for held, members in zip(counts, np.split(singles, ends[:-1]), strict=True):
        by_size = totals.argsort(kind="stable")
        levels = np.arange((held.sum() + len(members)) // folds + 1)
        places = by_size[np.nonzero(levels[:, None] >= held[by_size])[1][: len(members)]]
        fold_of[unit_of[members]] = places
        totals += np.bincount(places, minlength=folds)
    chosen: Array = fold_of[unit_of]
    return chosen


def _assign_tagged(keys: Array, tags: Array, folds: int) -> Array:
    """Units with rare tags go first, and a rare tag weighs more in the choice of a fold."""
    units, unit_of, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    tallies = np.zeros((len(units), tags.shape[1]), np.float32)
    images, their_tags = np.nonzero(tags)
    np.add.at(tallies, (unit_of[images], their_tags), 1)
    totals = np.maximum(tags.sum(axis=0), 1)
    rarities = np.where(tallies > 0, totals.astype(np.float32), np.inf).min(axis=1)
    counts, filled = np.zeros((tags.shape[1], folds)), np.zeros(folds, np.intp)
    fold_of, weights = np.empty(len(units), np.intp), 1 / totals**2
    for unit in np.lexsort((-sizes, rarities)).tolist():
        fold = fold_of[unit] = np.lexsort((filled, (weights * tallies[unit]) @ counts))[0]
        counts[:, fold] += tallies[unit]
        filled[fold] += sizes[unit]
    return fold_of[unit_of]


def _with_untagged(tags: Array) -> Array:
    """Add a column for the images with no tag, which are spread like those of any tag."""
    return np.column_stack([tags, ~tags.any(axis=1)])


def _units(keys: Array, labels: Array) -> Iterator[tuple[int, Counter[int]]]:
    """Yield each unit, by split key, with its number of images in each class."""
    order = keys.argsort()
    pairs = zip(keys[order].tolist(), labels[order].tolist(), strict=True)
    for key, members in groupby(pairs, key=itemgetter(0)):
        yield key, Counter(map(itemgetter(1), members))


def _scrambled(keys: Array, seed: int) -> Array:
    """Apply SplitMix64's mixing function, which maps distinct keys to distinct values."""
    mixed: Array = keys + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed
