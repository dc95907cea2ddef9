"""Calibrates and scores a fitted model, and records with it what it was trained on."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.dataset import Dataset
from imagerec.data.hashes import distinct
from imagerec.errors import ImagerecError
from imagerec.models.heads.scores import Scores
from imagerec.models.model import Model
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.training.familiarity import summarise_images
from imagerec.training.fit import Fitted, Outcome
from imagerec.training.folds import CrossValidation, cross_validate
from imagerec.training.load import Examples
from imagerec.training.loop import Record
from imagerec.training.plan import Plan

ENOUGH_IMAGES, ENOUGH_OF_A_CLASS = 50, 30  # To calibrate on.
CALIBRATION_FOLDS = 3
SMALL_SET = 250  # Images. So few are quick to train on a few times more.
QUICK_WORK = 10**10  # Weights times images seen, which an MLP gets through in about a second.
MOST_STORED_LOGITS = 1 << 20


class HeldOut(NamedTuple):
    """Images, and their logits from a model that was not trained on them."""

    images: Dataset
    logits: Array


class Scored(NamedTuple):
    checkpoint: Checkpoint
    scores: Scores | None
    images: Dataset  # Those behind the scores.


def score(
    plan: Plan,
    examples: Examples,
    fitted: Fitted,
    job: JobContext,
    folded: CrossValidation | None = None,
) -> Scored:
    """Finish the model. It is scored on the validation images or, without any, out of fold."""
    classifier, validation, out_of_fold = fitted.classifier, None, None
    if fitted.validation_logits is not None:
        validation = HeldOut(examples.validation, fitted.validation_logits)
    if fitted.out_of_fold_logits is not None:
        out_of_fold = HeldOut(examples.train, fitted.out_of_fold_logits)

    evidence = [one for one in (validation, out_of_fold) if one]
    if not out_of_fold and _is_scant(plan, examples.validation):
        folded = folded or _calibration_folds(plan, examples, fitted, job)
        evidence += [HeldOut(folded.images, folded.logits)] if folded else []
    if evidence:
        targets = np.concatenate([one.images.targets for one in evidence])
        logits = np.concatenate([one.logits for one in evidence])
        classifier.head = job.once(lambda: classifier.head.calibrated(logits, targets))

    classifier.familiarity = summarise_images(plan, examples, classifier, job)

    judged = out_of_fold if plan.scores_out_of_fold else validation
    scores = classifier.head.scores(judged.logits, judged.images.targets) if judged else None
    record = scores.record() if scores else {}
    checkpoint = make_checkpoint(plan, examples, classifier, fitted.outcome, record, job)
    if judged and plan.scores_out_of_fold:
        # With these, `evaluate` and `--baseline` can still score the training folder honestly.
        hashes, places = np.unique(judged.images.hashes, return_index=True)
        kept = slice(MOST_STORED_LOGITS // plan.task.classes)
        checkpoint.out_of_fold_hashes = hashes[kept]
        checkpoint.out_of_fold_logits = judged.logits[places[kept]].astype(np.float32)
    return Scored(checkpoint, scores, judged.images if judged else examples.validation)


def _is_scant(plan: Plan, validation: Dataset) -> bool:
    """Are there too few validation images to calibrate on, in all or of a rare class?"""
    counts = plan.head.class_counts(validation.targets)
    return len(validation) < ENOUGH_IMAGES or counts.min() < min(
        ENOUGH_OF_A_CLASS, counts.max() / 4
    )


def _calibration_folds(
    plan: Plan, examples: Examples, fitted: Fitted, job: JobContext
) -> CrossValidation | None:
    """Cross-validate for the sake of calibration alone, where that is quick and honest."""
    settings, images = replace(fitted.outcome.settings, patience=None), len(examples.train)
    work = images * settings.epochs * fitted.classifier.network.size
    is_quick = images <= SMALL_SET or (settings.model == "mlp" and work <= QUICK_WORK)
    if is_quick and not (
        settings.time or settings.fine_tune or examples.unlabelled or plan.initial
    ):
        with suppress(ImagerecError):  # The finished model must not be lost over this.
            return cross_validate(
                replace(plan, settings=settings), examples, CALIBRATION_FOLDS, job
            )
    return None


def make_checkpoint(
    plan: Plan, examples: Examples, model: Model, outcome: Outcome, scores: Record, job: JobContext
) -> Checkpoint:
    settings, held_out = outcome.settings, len(examples.validation)
    settings = replace(
        settings,
        group=examples.group,
        weights=settings.weights and Path(settings.weights).name,  # A checkpoint holds no paths.
        val_fraction=settings.val_fraction and held_out / (held_out + len(examples.train)),
    )
    seen = plan.seen_before
    for images in examples.learned_from:
        seen = seen.plus(images, job.pool)
    return Checkpoint(
        model,
        plan.preprocessing,
        settings.as_dict(),
        outcome.history,
        scores,
        train_hashes=seen.hashes,
        val_hashes=distinct(examples.validation.hashes),
        train_groups=seen.groups,
        sketches=seen.sketches,
    )
