"""Makes a checkpoint of a trained model, with the record of what it was trained on."""

from dataclasses import replace
from pathlib import Path

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.hashes import distinct
from imagerec.models.model import Model
from imagerec.runtime.job import JobContext
from imagerec.training.fit import Outcome
from imagerec.training.load import Examples
from imagerec.training.loop import Record
from imagerec.training.plan import Plan


def make_checkpoint(
    plan: Plan, examples: Examples, model: Model, outcome: Outcome, scores: Record, job: JobContext
) -> Checkpoint:
    settings, validated = outcome.settings, len(examples.validation)
    settings = replace(
        settings,
        group=examples.group,
        weights=settings.weights and Path(settings.weights).name,  # A checkpoint holds no paths.
        val_fraction=settings.val_fraction and validated / (validated + len(examples.train)),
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
