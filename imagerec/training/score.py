"""Calibrates and scores a fitted model, and records with it what it was trained on."""

from dataclasses import replace
from pathlib import Path

from imagerec.checkpoint.format import Checkpoint
from imagerec.inference.seen import SeenImages
from imagerec.models.heads.scores import Scores
from imagerec.models.model import Model
from imagerec.training.fit import Fitted, Outcome
from imagerec.training.load import Examples
from imagerec.training.loop import Record
from imagerec.training.plan import Plan


def score(plan: Plan, examples: Examples, fitted: Fitted) -> tuple[Checkpoint, Scores | None]:
    """Return the finished model, and its scores on the validation images if there are any."""
    classifier, logits, scores = fitted.classifier, fitted.validation_logits, None
    if logits is not None:
        classifier.head = plan.head.calibrated(logits, examples.validation.targets)
        scores = classifier.head.scores(logits, examples.validation.targets)
    record = scores.record() if scores else {}
    return make_checkpoint(plan, examples, classifier, fitted.outcome, record), scores


def make_checkpoint(
    plan: Plan, examples: Examples, model: Model, outcome: Outcome, scores: Record
) -> Checkpoint:
    settings, held_out = outcome.settings, len(examples.validation)
    settings = replace(
        settings,
        weights=settings.weights and Path(settings.weights).name,  # A checkpoint holds no paths.
        val_fraction=settings.val_fraction and held_out / (held_out + len(examples.train)),
    )
    seen = SeenImages.of(*examples.learned_from)
    if plan.initial:
        seen |= SeenImages.by(plan.initial)
    return Checkpoint(
        model,
        plan.preprocessing,
        settings.as_dict(),
        outcome.history,
        scores,
        train_hashes=seen.hashes,
        val_hashes=SeenImages.of(examples.validation).hashes,
        train_groups=seen.groups,
    )
