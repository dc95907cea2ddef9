"""Finishes a fitted classifier: its calibration, its summary of the images, and its score."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.dataset import Dataset
from imagerec.models.heads.scores import Scores
from imagerec.runtime.job import JobContext
from imagerec.training.calibrate import calibrate
from imagerec.training.familiarity import summarise_images
from imagerec.training.fit import Fitted
from imagerec.training.folds import CrossValidation
from imagerec.training.load import Examples
from imagerec.training.plan import Plan
from imagerec.training.record import make_checkpoint

MOST_STORED_LOGITS = 1 << 20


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
    """Score on the validation images or, if the plan holds none out, out of fold."""
    classifier = replace(
        fitted.classifier,
        head=calibrate(plan, examples, fitted, folded, job),
        familiarity=summarise_images(plan, examples, fitted.classifier, job),
    )
    images, logits = examples.validation, fitted.validation_logits
    if plan.scores_out_of_fold:
        images, logits = examples.train, fitted.out_of_fold_logits
    scores = None if logits is None else classifier.head.scores(logits, images.targets)

    used = replace(
        examples, unlabelled=examples.unlabelled[: None if fitted.used_unlabelled else 0]
    )
    record = scores.record() if scores else {}
    checkpoint = make_checkpoint(plan, used, classifier, fitted.outcome, record, job)
    if plan.scores_out_of_fold and logits is not None:
        # With these, `evaluate` and `--baseline` can still score the training folder honestly.
        hashes, places = np.unique(images.hashes, return_index=True)
        kept = slice(MOST_STORED_LOGITS // plan.task.classes)
        checkpoint.out_of_fold_hashes = hashes[kept]
        checkpoint.out_of_fold_logits = logits[places[kept]].astype(np.float32)
    return Scored(checkpoint, scores, images)
