"""Finds the images that show one picture, and so belong on one side of a split."""

from collections import Counter
from collections.abc import Callable, Collection, Container

import numpy as np

from imagerec.data.splits.clusters import CLEAR_GAP, LARGEST, clusters
from imagerec.data.splits.linkage import halvings
from imagerec.data.splits.thumbnails import FREQUENCIES, content_order, rounded_rows
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool

SLIGHT_GAP, GAP, WIDE_GAP = 1.15, 1.3, 1.4  # `clusters` explains gaps.
USUAL = 0.4  # Chance puts a smaller share of the images than this in clusters with a gap.
FEW, STRAYS = 8, 2  # A set of more than a few images has only so many outside its main class.


def find_copies(
    thumbnails: Array, features: Array | None, pool: ThreadPool, labels: Array | None = None
) -> Array:
    """Return the number of each image's set of copies, or 0 if it has no copy.

    Thumbnails find resaved copies, exposure series and video frames. A backbone's `features` also
    find turned, cropped and mirrored copies. Class numbers in `labels` keep a class of similar
    images, or a camera that sees several classes, from passing for a set.
    """
    if len(thumbnails) < 3:  # A gap needs a pair and a third image.
        return np.zeros(len(thumbnails), np.intp)
    views = [(thumbnails, False)]
    if not halvings(len(thumbnails)):  # A small set can afford a view that bears larger shifts.
        views.append((rounded_rows(thumbnails / FREQUENCIES), False))
    if features is not None:  # Beside the backbone's own time, a thorough search costs nothing.
        views.append((_centred(features), True))

    is_plausible = _plausibility(labels, len(thumbnails))
    sets: dict[int, frozenset[int]] = {}
    orders = [content_order(rows) for rows, _ in views]
    for (rows, thorough), order in zip(views, orders, strict=True):
        found = clusters(rows, order, thorough, pool) if len(order) > 2 else []
        plausible = [one for one in found if one.gap > SLIGHT_GAP and is_plausible(one.members)]
        clustered = {one for members, gap in plausible if gap > GAP for one in members}
        for members, gap in plausible:
            if gap > _least_gap(members, len(clustered) > USUAL * len(order), sets):
                joined = frozenset(members).union(*{sets[one] for one in members if one in sets})
                if is_plausible(joined):
                    sets.update(dict.fromkeys(joined, joined))

    listed, numbers = np.concatenate(orders), np.zeros(len(thumbnails), np.intp)
    in_order = dict.fromkeys(sets[one] for one in listed[np.isin(listed, list(sets))].tolist())
    for number, joined in enumerate(in_order, 1):
        numbers[list(joined)] = number
    return numbers


def _centred(features: Array) -> Array:
    """Take out what all images share. The mean of rounded rows is the same in any order."""
    rows = rounded_rows(features.astype(np.float32))
    return rounded_rows(rows - rows.mean(axis=0).astype(np.float32))


def _least_gap(members: list[int], copies_are_usual: bool, grouped: Container[int]) -> float:
    """Chance often sets a pair apart, and seldom more. It matters less where most have copies."""
    if copies_are_usual:
        return GAP if all(one in grouped for one in members) else SLIGHT_GAP
    return WIDE_GAP if len(members) > 2 else CLEAR_GAP


def _plausibility(labels: Array | None, images: int) -> Callable[[Collection[int]], bool]:
    """Return the test of whether some images could all be copies, as far as their classes tell."""
    if labels is None:
        return lambda members: len(members) <= min(LARGEST, max(2, images // 8))
    classes, sizes = labels.tolist(), np.bincount(labels).tolist()

    def is_plausible(members: Collection[int]) -> bool:
        tally = Counter(classes[one] for one in members)
        is_mixed = len(members) > max(FEW, max(tally.values()) + STRAYS)
        is_most_of_a_class = any(count > max(1, sizes[one] / 2) for one, count in tally.items())
        return len(members) <= LARGEST and not is_mixed and not is_most_of_a_class

    return is_plausible
