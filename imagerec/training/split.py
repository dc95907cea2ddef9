"""Sets validation images apart, so that the score comes from images that the model never saw."""

from dataclasses import replace

import numpy as np

from imagerec.data.dataset import Dataset
from imagerec.data.splits.assignment import hold_out
from imagerec.errors import ImagerecError, SettingsError, counted, some_of
from imagerec.inference.seen import SeenImages
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.training.load import Examples, classes_without
from imagerec.training.plan import Plan


def split_examples(
    plan: Plan, examples: Examples, job: JobContext, is_held: Array | None = None
) -> Examples:
    """`is_held` marks the training images to hold out, if that has been settled before."""
    train, validation, unlabelled = examples.train, examples.validation, examples.unlabelled
    if pairs := train.label_conflicts():
        listed = some_of([f"{first} = {second}" for first, second in pairs])
        job.monitor.note(f"Identical images have different labels: {listed}.")
    if validation:
        validation = _without_seen(validation, train, plan, job)
    else:
        is_held = _hold_out(train, plan, job) if is_held is None else is_held
        train, validation = train[~is_held], train[is_held]
    if plan.settings.patience and not validation:
        raise SettingsError("--patience needs validation images, and there are none.")
    if plan.task.unlabelled:
        unlabelled = unlabelled[~SeenImages.none().plus(validation, job.pool).among(unlabelled)]
        if not unlabelled:
            raise ImagerecError("--unlabelled has no readable image outside the validation set.")
    return replace(examples, train=train, validation=validation, unlabelled=unlabelled)


def _hold_out(images: Dataset, plan: Plan, job: JobContext) -> Array:
    if not (fraction := plan.settings.val_fraction):
        return np.zeros(len(images), bool)
    keys = images.split_keys(plan.settings.seed)
    is_held = hold_out(keys, images.targets, fraction, plan.seen_before.among(images))
    if is_held.sum() < fraction * len(images) / 2:
        held = f"Only {counted(int(is_held.sum()), 'image')}" if is_held.any() else "No image"
        job.monitor.note(
            f"{held} can be held out, in place of {fraction:.0%}: the"
            " rest were seen before, belong to large groups, or are needed for training."
        )
    elif absent := classes_without(plan, images.targets[is_held]):
        job.monitor.note(f"No unseen image can be spared to validate {some_of(absent)}.")
    return is_held


def _without_seen(validation: Dataset, train: Dataset, plan: Plan, job: JobContext) -> Dataset:
    is_seen = SeenImages.none().plus(train, job.pool).among(validation)
    is_seen |= plan.seen_before.among(validation)
    if is_seen.any():
        job.monitor.note(
            f"Not scoring {counted(int(is_seen.sum()), 'validation image')} like, or in"
            f" one group with, a training image: {some_of(list(validation.paths[is_seen]), 3)}."
        )
    if is_seen.all():
        raise ImagerecError(
            "No validation image is new to the model, so there is no honest score."
            " Remove the validation folder to have images held out instead."
        )
    return validation[~is_seen]
