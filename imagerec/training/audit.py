"""What `check` looks for among the images: odd sizes, blanks, copies and wrong labels."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np

from imagerec.data.dataset import Dataset
from imagerec.data.splits.assignment import split_keys
from imagerec.models.heads.scores import Scores
from imagerec.report.audit import Suspect, is_good_judge
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.training.folds import cross_validate
from imagerec.training.load import Examples
from imagerec.training.plan import Plan

FOLDS = 5
MOST_EPOCHS = 15  # For the default MLP. On a small set, more make it no better a judge.
ODD_FACTOR = 3  # A side this many times longer or shorter than usual is odd.
BLANK_SPREAD = 2  # Of 255 levels.


def odd_sizes(sizes: Array) -> tuple[tuple[int, int], Array]:
    """Where nearly all images have one size any other is odd; elsewhere only an extreme one."""
    width, height = usual = np.median(sizes, axis=0).astype(int)
    differs = (sizes != usual).any(axis=1)
    is_extreme = (np.abs(np.log(sizes / usual)) > np.log(ODD_FACTOR)).any(axis=1)
    return (int(width), int(height)), differs if differs.mean() <= 0.05 else is_extreme


def blank(images: Dataset) -> Array:
    batches = (images.pixels(slice(start, start + 1024)) for start in range(0, len(images), 1024))
    return np.concatenate(
        [(np.ptp(np.moveaxis(one, 3, 1).copy(), (2, 3)) <= BLANK_SPREAD).all(1) for one in batches]
    )


def copy_sets(images: Dataset) -> list[list[int]]:
    """Return the sets of places that hold one picture, exactly or nearly."""
    keys = split_keys(images.hashes, np.zeros_like(images.groups), 0, images.copies)
    set_of, sets = np.unique(keys, return_inverse=True)[1], defaultdict(list)
    copied = np.flatnonzero(np.bincount(set_of)[set_of] > 1)
    for place in copied[images.paths[copied].argsort()].tolist():
        sets[set_of[place]].append(place)
    return list(sets.values())


def suspects(
    plan: Plan, examples: Examples, job: JobContext
) -> tuple[list[Suspect], Scores | None]:
    """Return the labels that cross-validation rejects, and the scores of its models."""
    images, classes = examples.train, len(plan.head.classes)
    is_small = len(np.unique(images.split_keys(0))) < FOLDS or len(images) < FOLDS * classes
    if is_small or not classes:
        return [], None
    scores = cross_validate(_judging(plan), examples, FOLDS, job).scores
    if not is_good_judge(scores.balanced_accuracy, classes):
        return [], scores
    true, said = scores.names(scores.labels), scores.names(scores.predicted)
    (own, rival), counts = scores.disputes, Counter(true)
    # Being rare makes a label unlikely, but that is no reason to doubt it.
    rarity = [max(1, counts[other] / counts[one]) for one, other in zip(true, said, strict=True)]
    doubted = np.flatnonzero(~scores.is_right & (own * rarity < 0.1) & (rival > 0.5))
    found = [
        Suspect(
            images.paths[n], ";".join(true[n]), float(own[n]), ";".join(said[n]), float(rival[n])
        )
        for n in doubted[(own - rival)[doubted].argsort(kind="stable")]
    ]
    return found, scores


def _judging(plan: Plan) -> Plan:
    settings = plan.settings
    if settings.model != "mlp" or settings.given & {"epochs", "effort", "optimizer", "lr"}:
        return plan
    return replace(plan, settings=replace(settings, epochs=min(settings.epochs, MOST_EPOCHS)))
