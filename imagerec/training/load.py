"""Reads the listed images as the plan says, and judges whether enough of them are readable."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from imagerec.data.cache import Cache
from imagerec.data.dataset import Dataset
from imagerec.data.loading import PixelReader, load_dataset
from imagerec.data.sources.listing import Listing
from imagerec.data.splits.groups import group_keys
from imagerec.errors import ImagerecError, counted, some_of
from imagerec.inference.features import FeatureExtractor, FeatureReader, stores_features
from imagerec.models.classifier import Classifier
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.runtime.limits import MAX_UNREADABLE_SHARE
from imagerec.training.initialise import pretrained_classifier
from imagerec.training.inventory import Inventory
from imagerec.training.plan import Plan


@dataclass(frozen=True)
class Examples:
    """The images of a run. Until they are split, `train` has all of the training folder."""

    train: Dataset
    validation: Dataset
    unlabelled: Dataset
    unreadable: dict[str, str]  # Path to cause.
    pretrained: Classifier | None = None  # The network whose features the datasets hold, if any.
    group: str | None = None  # The rule that made the groups, whether given or found.

    @property
    def learned_from(self) -> list[Dataset]:
        return [self.train, self.unlabelled] if self.unlabelled else [self.train]


def load_examples(plan: Plan, inventory: Inventory, cache: Cache, job: JobContext) -> Examples:
    reader = PixelReader(plan.preprocessing, fitting=False)
    pretrained = pretrained_classifier(plan, job)
    if pretrained and stores_features(pretrained, plan.augmentation):
        backbone = replace(pretrained)  # The copy's engine is freed when the features are known.
        extractor = FeatureExtractor(backbone, plan.preprocessing, cache, plan.augmentation)
        reader = FeatureReader(plan.preprocessing, False, extractor)
    unreadable: dict[str, str] = {}

    def load(listing: Listing) -> Dataset:
        is_train = listing is inventory.train
        is_labelled = listing.is_labelled
        targets = plan.head.targets(listing) if is_labelled else np.zeros(len(listing.paths), int)
        groups = group_keys(
            listing,
            plan.settings.group,
            job.monitor.note,
            is_train and "group" in plan.settings.given,
        )
        progress = partial(job.monitor.progress, reader.activity)
        own_reader = replace(reader, fitting=is_train and not plan.initial)
        images, faults = load_dataset(
            listing, targets, groups, own_reader, cache, job.pool, progress
        )
        unreadable.update(sorted(faults.items()))
        return images

    train = load(inventory.train)
    others = (
        load(one) if one else train[:0] for one in (inventory.validation, inventory.unlabelled)
    )
    return Examples(train, next(others), next(others), unreadable, pretrained, plan.settings.group)


def judge_unreadable(plan: Plan, examples: Examples, strict: bool, job: JobContext) -> None:
    """Name each unreadable file, and stop if too much is missing."""
    for path, cause in examples.unreadable.items():
        job.monitor.unreadable(path, cause)
    if not (count := len(examples.unreadable)):
        return
    readable = len(examples.train) + len(examples.validation) + len(examples.unlabelled)
    if lost := classes_without(plan, examples.train.targets):
        reason = f"which leaves no image of {some_of(lost)}"
    elif (share := count / (count + readable)) > MAX_UNREADABLE_SHARE:
        reason = f"which is {share:.0%} of the data"
    elif strict:
        reason = "and --strict is set"
    else:
        job.monitor.note(f"Going on without {counted(count, 'unreadable file')}.")
        return
    raise ImagerecError(
        f"{counted(count, 'file')} cannot be read, {reason}."
        f" Repair or remove {some_of(list(examples.unreadable), 3)}."
    )


def classes_without(plan: Plan, targets: Array) -> list[str]:
    """Name the classes that none of the targets has, in quotes."""
    counts = zip(plan.head.classes, plan.head.class_counts(targets), strict=False)
    return [f"'{name}'" for name, count in counts if not count]
