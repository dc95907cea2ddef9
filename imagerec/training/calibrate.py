"""Fits a head's probabilities to images that the network was not trained on."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from imagerec.data.dataset import Dataset
from imagerec.models.heads.head import Head
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.training.fit import Fitted
from imagerec.training.folds import CrossValidation, cross_validate
from imagerec.training.load import Examples
from imagerec.training.loop import Diverged
from imagerec.training.plan import Plan

ENOUGH_IMAGES, ENOUGH_OF_A_CLASS = 50, 30  # To calibrate on.
FOLDS = 3
SMALL_SET = 250  # Images. So few are quick to train on a few times more.
QUICK_WORK = 10**10  # Weights times images seen, which an MLP gets through in about a second.


def calibrate(
    plan: Plan, examples: Examples, fitted: Fitted, folded: CrossValidation | None, job: JobContext
) -> Head:
    """Where the validation images are too few, this may train a few more models, on folds."""
    evidence = [
        (examples.validation, fitted.validation_logits),
        (examples.train, fitted.out_of_fold_logits),
    ]
    if fitted.out_of_fold_logits is None and _is_scant(plan, examples.validation):
        folded = folded or _quick_folds(plan, examples, fitted, job)
        evidence += [(folded.images, _aligned(folded.logits, plan, fitted))] if folded else []
    head = fitted.classifier.head
    if known := [(logits, images.targets) for images, logits in evidence if logits is not None]:
        return job.once(lambda: head.calibrated(*map(np.concatenate, zip(*known, strict=True))))
    return head


def _aligned(logits: Array, plan: Plan, fitted: Fitted) -> Array:
    """Give the folds' logits the mean and the spread that the final model's have on new images.

    Models that train on fewer images lean differently. Validation images show by how much, if
    they are enough and were drawn from the same folder.
    """
    own = fitted.validation_logits
    if own is None or len(own) < ENOUGH_IMAGES or not plan.settings.val_fraction:
        return logits
    centred, mean = logits - logits.mean(axis=0), own.mean(axis=0)
    aligned: Array = mean + centred * ((own - mean).std() / (centred.std() or 1))
    return aligned


def _is_scant(plan: Plan, validation: Dataset) -> bool:
    """Are there too few validation images, in all or of a rare class?"""
    counts = plan.head.class_counts(validation.targets)
    has_rare_class = counts.min() < min(ENOUGH_OF_A_CLASS, counts.max() / 4)
    return bool(len(validation) < ENOUGH_IMAGES or has_rare_class)


def _quick_folds(
    plan: Plan, examples: Examples, fitted: Fitted, job: JobContext
) -> CrossValidation | None:
    """Cross-validate, where that is quick and no fold's model has seen the others' images."""
    settings, images = replace(fitted.outcome.settings, patience=None), examples.train
    work = len(images) * settings.epochs * fitted.classifier.network.size
    is_quick = len(images) <= SMALL_SET or (settings.model == "mlp" and work <= QUICK_WORK)
    is_plain = not (settings.time or examples.pretrained or examples.unlabelled or plan.initial)
    if is_quick and is_plain and len(np.unique(images.split_keys(0))) >= FOLDS:
        with suppress(Diverged):  # The finished model must not be lost over this.
            return cross_validate(replace(plan, settings=settings), examples, FOLDS, job)
    return None
