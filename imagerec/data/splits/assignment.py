"""Seeded, stratified splits that follow from the images' content alone."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from imagerec.runtime.backend import Array


def default_fraction(images: int) -> float:
    """A fifth, but less of large sets, whose score is precise enough on 10 √n images."""
    return min(0.2, round(10 / math.sqrt(images), 2)) or 0.01


def split_keys(hashes: Array, groups: Array, seed: int) -> Array:
    """Give each image a random-looking rank, shared by all that a hash or a group links to it."""
    ranks = _scrambled(np.where(groups > 0, groups, hashes), seed)
    if not groups.any():
        return ranks
    links = [np.unique(key, return_inverse=True)[1] for key in (hashes, ranks)]
    while True:
        before = ranks
        for link in links:
            lowest = np.full(len(ranks), np.iinfo(np.uint64).max, np.uint64)
            np.minimum.at(lowest, link, ranks)
            ranks = lowest[link]
        if (ranks == before).all():
            return ranks


def hold_out(ranks: Array, labels: Array, fraction: float, must_train: Array) -> Array:
    """Return a mask of each class's lowest-ranked units, which make about `fraction` of it.

    New images leave the others' ranks alone, so they displace only units at the threshold. Every
    class keeps an image for training, and gives one if it can.
    """
    sizes = np.bincount(labels).tolist()
    wanted = [max(1, round(fraction * size)) if size > 1 else 0 for size in sizes]
    taken = [0] * len(sizes)
    unfilled = {label for label, count in enumerate(wanted) if count}
    barred = set(ranks[must_train].tolist())
    chosen, too_large = set(), []

    def take(rank: int, unit: Counter[int]) -> None:
        if all(taken[label] + count < sizes[label] for label, count in unit.items()):
            chosen.add(rank)
            for label, count in unit.items():
                taken[label] += count
                if taken[label] >= wanted[label]:
                    unfilled.discard(label)

    for rank, unit in _units(ranks, labels):
        if not unfilled:
            break
        if rank not in barred and not unfilled.isdisjoint(unit):
            gaps = [(wanted[label] - taken[label], count) for label, count in unit.items()]
            if sum(abs(gap) - abs(gap - count) for gap, count in gaps) > 0:
                take(rank, unit)
            else:
                too_large.append((rank, unit))
    for rank, unit in sorted(too_large, key=lambda item: item[1].total()):
        if not all(taken[label] for label in unit):
            take(rank, unit)
    return np.fromiter(map(chosen.__contains__, ranks.tolist()), bool, len(ranks))


def assign_folds(ranks: Array, labels: Array, folds: int) -> Array:
    """Return each image's fold. A unit goes where its classes have the fewest images so far."""
    units, unit_of, sizes = np.unique(ranks, return_inverse=True, return_counts=True)
    fold_of = np.empty(len(units), np.intp)
    counts, totals = np.zeros((labels.max() + 1, folds), np.intp), np.zeros(folds, np.intp)
    is_single = sizes[unit_of] == 1
    larger = _units(ranks[~is_single], labels[~is_single])
    for rank, unit in sorted(larger, key=lambda item: -item[1].total()):
        classes, images = list(unit), np.array(list(unit.values()))
        fold = np.lexsort((totals, images @ counts[classes]))[0]
        fold_of[units.searchsorted(np.uint64(rank))] = fold
        counts[classes, fold] += images
        totals[fold] += unit.total()

    # Single images fill each class's folds level by level, the emptiest fold first.
    singles = np.flatnonzero(is_single)
    singles = singles[np.lexsort((ranks[singles], labels[singles]))]
    ends = np.bincount(labels[singles], minlength=len(counts)).cumsum()
    for held, members in zip(counts, np.split(singles, ends[:-1]), strict=True):
        by_size = totals.argsort(kind="stable")
        levels = np.arange((held.sum() + len(members)) // folds + 1)
        places = by_size[np.nonzero(levels[:, None] >= held[by_size])[1][: len(members)]]
        fold_of[unit_of[members]] = places
        totals += np.bincount(places, minlength=folds)
    chosen: Array = fold_of[unit_of]
    return chosen


def _units(ranks: Array, labels: Array) -> Iterator[tuple[int, Counter[int]]]:
    """Yield each unit, by rank, with its number of images in each class."""
    order = ranks.argsort()
    pairs = zip(ranks[order].tolist(), labels[order].tolist(), strict=True)
    for rank, members in groupby(pairs, key=itemgetter(0)):
        yield rank, Counter(map(itemgetter(1), members))


def _scrambled(keys: Array, seed: int) -> Array:
    """Apply SplitMix64's mixing function, which maps distinct keys to distinct values."""
    mixed: Array = keys + np.uint64((seed + 1) * 0x9E3779B97F4A7C15 % 2**64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return mixed
