"""Pseudo-labels for unlabelled images, by spreading labels over neighbours (Zhou et al., 2004)."""

from typing import NamedTuple

import numpy as np

from imagerec.neighbours.graph import Neighbours, nearest_neighbours
from imagerec.neighbours.vectors import LEADING_FEATURES, TINY, lengths, members_of, unit
from imagerec.runtime.backend import Array, random_stream
from imagerec.runtime.threads import ThreadPool

NEIGHBOURS, STEPS, PASSED_ON = 7, 30, 0.9
MOST_LABELLED, MOST_UNLABELLED = 4000, 10_000  # Spreading adds nothing beyond these.
FEW_LABELS = 5  # For each class.
LEAST_GROWTH = 2  # Pseudo-labels for each label. Fewer bring more errors than knowledge.
CHECKED = 200  # Labelled images on which the spreading is tried out.
PENALTY = 0.3  # Of the ridge regression that gives a second opinion.


class PseudoLabels(NamedTuple):
    places: Array  # Among the unlabelled images, in rising order.
    targets: Array


def spread_labels(
    labelled: Array, targets: Array, unlabelled: Array, pool: ThreadPool
) -> PseudoLabels:
    """Take a backbone's features, and the labelled images' class numbers.

    An image gets a label only if ridge regression agrees with it. None does unless the spreading
    recovers the known labels well.
    """
    nothing, count = PseudoLabels(np.zeros(0, int), targets[:0]), len(labelled)
    classes, numbers, sizes = np.unique(targets, return_inverse=True, return_counts=True)
    if len(classes) < 2 or not len(unlabelled) or count > MOST_LABELLED:
        return nothing
    random = random_stream(0)
    taken = np.sort(random.permutation(len(unlabelled))[:MOST_UNLABELLED])
    rows = np.vstack([labelled, unlabelled[taken]], dtype=np.float32)
    rows -= rows.mean(axis=0)
    one_hot = (numbers[:, None] == np.arange(len(classes))).astype(np.float32)
    regressed = _ridge_outputs(rows, one_hot).argmax(axis=1)

    # A checked image also spreads a column of its own, so that its part can be taken out again.
    checked = random.permutation(np.flatnonzero(sizes[numbers] > 1))[:CHECKED]
    sources = np.hstack([one_hot, np.arange(count)[:, None] == checked])
    graph = nearest_neighbours(unit(rows[:, :LEADING_FEATURES]), NEIGHBOURS, random, pool)
    arrived, own = np.hsplit(_spread(graph, sources, pool), [len(classes)])
    from_others = arrived[checked] - own[checked].diagonal()[:, None] * one_hot[checked]
    recovered = (from_others / (sizes - one_hot[checked])).argmax(axis=1)
    is_right = recovered == numbers[checked], regressed[checked] == numbers[checked]
    if len(checked) and not _is_trusted(*is_right, sizes):
        return nothing

    scores = arrived[count:] / sizes
    second, first = np.sort(scores, axis=1)[:, -2:].T
    guesses = scores.argmax(axis=1)
    agreed = np.flatnonzero((guesses == regressed[count:]) & (first > second))
    agreed = agreed[np.argsort((second - first)[agreed], kind="stable")]  # The surest first.
    chosen = np.sort(agreed[_in_proportion(guesses[agreed], sizes)])
    return PseudoLabels(taken[chosen], classes[guesses[chosen]])


def _spread(graph: Neighbours, sources: Array, pool: ThreadPool) -> Array:
    """Repeat F = Y + αSF, where Y is `sources` and then zeros, and S = D^(-1/2) W D^(-1/2)."""
    count, neighbours = graph.places.shape
    links = np.arange(count).repeat(neighbours), graph.places.ravel()
    ends, starts = np.concatenate(links), np.concatenate(links[::-1])  # Both ways.
    weights = np.tile(graph.cosines.ravel().clip(0) ** 3, 2)
    degrees = np.bincount(ends, weights) + TINY
    weights *= PASSED_ON / np.sqrt(degrees[ends] * degrees[starts])
    order = ends.argsort(kind="stable")
    starts, weights, firsts = starts[order], weights[order], ends[order].searchsorted(range(count))

    def spread_column(source: Array) -> Array:
        reached = source = np.pad(source, (0, count - len(source)))
        for _ in range(STEPS):
            reached = source + np.add.reduceat(weights * reached[starts], firsts)
        return reached

    return np.transpose(pool.map(spread_column, [*sources.T]))


def _ridge_outputs(rows: Array, one_hot: Array) -> Array:
    """The labelled rows come first. Each of those gets the outputs of a fit that leaves it out."""
    count = len(one_hot)
    kernel = rows @ rows[:count].T / np.mean(lengths(rows) ** 2) + 1
    inverse = np.linalg.inv(kernel[:count] + PENALTY * np.eye(count)).astype(np.float32)
    duals = inverse @ one_hot
    return np.vstack([one_hot - duals / inverse.diagonal()[:, None], kernel[count:] @ duals])


def _is_trusted(spreading_is_right: Array, ridge_is_right: Array, sizes: Array) -> bool:
    """It must be halfway from chance to perfect. With many labels, it must also beat ridge."""
    if spreading_is_right.mean() < (1 + 1 / len(sizes)) / 2:
        return False
    lead = spreading_is_right.sum() - ridge_is_right.sum()
    deviation = np.sqrt(np.sum(spreading_is_right != ridge_is_right))  # Of the lead, by chance.
    return bool(np.median(sizes) <= FEW_LABELS or lead > deviation)


def _in_proportion(guesses: Array, sizes: Array) -> Array:
    """Choose each class's first guesses, so that the classes keep about the labels' proportions.

    Otherwise a class that is common among the unlabelled images would crowd out its neighbours.
    """
    members = members_of(guesses, len(sizes))
    growth = np.quantile([len(one) for one in members] / sizes, 0.25)
    quotas = (growth * sizes).round().astype(int) * (growth >= LEAST_GROWTH)
    return np.concatenate([one[:quota] for one, quota in zip(members, quotas, strict=True)])
