"""Cross-validation: a prediction for each image, by a model that did not train on it."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from imagerec.data.dataset import Dataset
from imagerec.data.splits.assignment import assign_folds
from imagerec.errors import ImagerecError
from imagerec.models.heads.scores import Scores
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.runtime.monitor import Monitor
from imagerec.training.fit import fit
from imagerec.training.load import Examples
from imagerec.training.plan import Plan


class CrossValidation(NamedTuple):
    scores: Scores  # In the order of the images.
    accuracies: list[float]  # Of each fold.
    images: Dataset
    logits: Array


def cross_validate(plan: Plan, examples: Examples, count: int, job: JobContext) -> CrossValidation:
    """Divide `examples.train` into `count` folds. Copies and groups stay within one."""
    images = examples.train
    keys = images.split_keys(plan.settings.seed)
    if (distinct := len(np.unique(keys))) < count:
        raise ImagerecError(
            f"{count} folds need as many distinct images or groups, not {distinct}."
        )
    folds = assign_folds(keys, images.targets, count)

    logits = np.empty((len(images), plan.task.classes), np.float32)
    for fold in range(count):
        is_held = folds == fold
        part = replace(examples, train=images[~is_held], validation=images[is_held])
        monitor = _FoldMonitor(job.monitor, fold, count)
        logits[is_held] = fit(plan, part, replace(job, monitor=monitor)).validation_logits
    head = plan.head.for_training(images.targets, plan.settings).calibrated(logits, images.targets)
    scores = head.scores(logits, images.targets)
    accuracies = np.bincount(folds, scores.is_right) / np.bincount(folds)
    return CrossValidation(scores, accuracies.tolist(), images, logits)


class _FoldMonitor(Monitor):
    """Shows the folds as one task."""

    def __init__(self, monitor: Monitor, fold: int, count: int) -> None:
        self.monitor, self.fold, self.count = monitor, fold, count

    def note(self, message: str) -> None:
        self.monitor.note(message)

    def progress(self, task: str, done: float, total: float) -> None:
        self.monitor.progress("Cross-validating", self.fold + done / total, self.count)

    def epoch(self, record: dict[str, float]) -> None:
        pass
