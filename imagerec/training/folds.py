"""Cross-validation: a prediction for each image, by a model that did not train on it."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from imagerec.data.splits.assignment import assign_folds, split_keys
from imagerec.errors import ImagerecError
from imagerec.report.metrics import Scores, summarise
from imagerec.runtime.backend import Array
from imagerec.settings.declarations import Settings
from imagerec.training.examples import Examples
from imagerec.training.feeds import Features
from imagerec.training.fit import Fit


class CrossValidation(NamedTuple):
    scores: Scores  # In the order of the examples' pool.
    accuracies: list[float]  # Of each fold.


def cross_validate(
    examples: Examples, given: dict[str, Any], features: Features, count: int
) -> CrossValidation:
    """Split the whole pool into `count` folds. Copies and groups stay within one."""
    pool = examples.pool
    ranks = split_keys(pool.hashes, pool.groups, given.get("seed", Settings.seed))
    if (units := len(np.unique(ranks))) < count:
        raise ImagerecError(f"{count} folds need as many distinct images or groups, not {units}.")
    folds = assign_folds(ranks, pool.labels, count)

    def outcomes_of(fold: int) -> tuple[Array, Array, Array]:
        held = folds == fold
        fit = Fit(replace(examples, train=pool[~held], validation=pool[held]), given, features)
        for progress in fit.trainer.run():
            if progress.restart:
                features.monitor.note(progress.restart)
            features.monitor.progress("Cross-validating", fold + progress.fraction, count)
        log_probabilities = fit.calibrate()
        del fit.trainer  # The two refer to each other, which would keep the fold's features alive.
        return summarise(pool.labels[held], log_probabilities)

    parts = [outcomes_of(fold) for fold in range(count)]
    in_pool_order = folds.argsort(kind="stable").argsort()
    outcomes = (np.concatenate(column)[in_pool_order] for column in zip(*parts, strict=True))
    scores = Scores(examples.classes, pool.labels, *outcomes)
    accuracies = np.bincount(folds, scores.predicted == scores.labels) / np.bincount(folds)
    return CrossValidation(scores, accuracies.tolist())
