"""From a data folder to training and validation images, with a word on all that is left out."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from imagerec.api import recipe
from imagerec.api.monitor import Monitor
from imagerec.backend import Array
from imagerec.checkpoint import Checkpoint
from imagerec.config import Settings, refuse_unused
from imagerec.data import dataset, split, survey
from imagerec.data.cache import Cache
from imagerec.data.dataset import Dataset
from imagerec.data.groups import group_keys
from imagerec.data.preprocessing import Preprocessing
from imagerec.data.sources import LAYOUT, Listing, Source, Unlabelled, label_numbers
from imagerec.data.walk import natural_order
from imagerec.errors import ImagerecError, counted, some_of
from imagerec.limits import MAX_UNREADABLE_SHARE
from imagerec.models.catalogue import family_of
from imagerec.models.family import Family, Task
from imagerec.models.pretrained import Pretrained

_CHANNELS = {None: None, "grey": 1, "rgb": 3}


@dataclass(frozen=True)
class Examples:
    classes: list[str]
    preprocessing: Preprocessing
    pool: Dataset  # All images of the training folder, held out or not.
    train: Dataset
    validation: Dataset
    val_fraction: float
    unlabelled: Dataset | None = None

    @property
    def learned_from(self) -> list[Dataset]:
        return [self.train, self.unlabelled] if self.unlabelled else [self.train]

    @property
    def task(self) -> Task:
        return Task(
            len(self.train), self.classes, self.preprocessing.shape, len(self.unlabelled or ())
        )


class Loader:
    """Lists and samples the training data when it is made; `examples` then decodes it all.

    An `earlier` model settles the preprocessing, and what it was trained on is never validated on.
    """

    def __init__(
        self,
        source: Source,
        given: dict[str, Any],
        earlier: Checkpoint | None,
        monitor: Monitor,
    ) -> None:
        self.given, self.settings = given, Settings(**given)
        self.earlier, self.monitor = earlier, monitor
        family = family_of(self.settings.kind)
        self._channels = 3 if isinstance(family, Pretrained) else _CHANNELS[self.settings.color]
        self.unreadable: dict[str, str] = {}
        if "train" not in source.splits:
            raise ImagerecError(f"{source.root} has no training split. {LAYOUT}")
        self.listing = source.listing("train")
        self.val_listing = source.listing("validation") if "validation" in source.splits else None
        if self.val_listing and self.val_listing.paths:
            refuse_unused(given, ["val_fraction"], f"{source.root} has its own validation images")
        self.classes = sorted(set(self.listing.labels), key=natural_order)
        if len(self.classes) < 2 and not isinstance(source, Unlabelled):
            only = f"{self.listing.folder} has only one class, '{self.classes[0]}'"
            raise ImagerecError(f"{only}, and a classifier needs two. {LAYOUT}")
        self.preprocessing = earlier.preprocessing if earlier else self._first_guess(family)
        # Refuse a network that cannot work before the long wait for the images.
        recipe.plan_network(recipe.resolve(given, self.task, earlier), self.task, earlier)
        if isinstance(family, Pretrained) and not earlier:
            family.tensors(self.settings.weights, monitor.note)

    @property
    def task(self) -> Task:
        return Task(len(self.listing.paths), self.classes, self.preprocessing.shape)

    def examples(
        self, cache: Cache, processes: int | None, strict: bool, has_folds: bool
    ) -> Examples:
        images = self.training_images(cache, processes)
        validation = None
        if self.val_listing and self.val_listing.paths:
            validation = self._load(self.val_listing, cache, processes, fitting=False)
        self._judge_unreadable(images, validation, strict)
        self._report_conflicts(images)
        if validation is not None:
            validation = self._without_overlap(validation, images)
            return Examples(self.classes, self.preprocessing, images, images, validation, 0.0)

        fraction = self.given.get("val_fraction", split.default_fraction(len(images)))
        held = np.zeros(len(images), bool)
        if fraction:
            ranks = split.unit_ranks(images.hashes, images.groups, self.settings.seed)
            held = split.hold_out(ranks, images.labels, fraction, self._seen(images))
            if absent := self._classes_without(images.labels[held]):
                self.monitor.note(f"No unseen image can be spared to validate {some_of(absent)}.")
        elif not has_folds:
            refuse_unused(self.given, ["group"], "--val-fraction 0 makes no split")
        return Examples(
            self.classes, self.preprocessing, images, images[~held], images[held], fraction
        )

    def with_unlabelled(
        self,
        examples: Examples,
        listing: Listing,
        cache: Cache,
        processes: int | None,
        strict: bool,
    ) -> Examples:
        """Add further images, except those that are validated on."""
        labels = [self.classes[0]] * len(listing.paths)  # Any will do, since none is read.
        images = self._load(replace(listing, labels=labels), cache, processes, fitting=False)
        self._judge_unreadable(examples.pool, images, strict)
        validation = examples.validation
        related = np.isin(images.groups, validation.groups[validation.groups > 0])
        images = images[~(related | np.isin(images.hashes, validation.hashes))]
        if not len(images):
            raise ImagerecError(
                f"{listing.folder} has no readable image outside the validation set."
            )
        return replace(examples, unlabelled=images)

    def training_images(self, cache: Cache, processes: int | None) -> Dataset:
        images = self._load(self.listing, cache, processes, fitting=not self.earlier)
        if not self.earlier and len(images):
            fitted = self._fitted(self.preprocessing, images.traits())
            if fitted != self.preprocessing:  # The sample missed a colour or a deep image.
                self.preprocessing = fitted
                del images
                images = self._load(self.listing, cache, processes, fitting=True)
        return images

    def _first_guess(self, family: Family) -> Preprocessing:
        settings = self.settings
        pictures = survey.sample_pictures(self.listing.paths, family.sides[1])
        width, height = settings.size or family.input_size(
            *survey.typical_size(pictures, *family.sides)
        )
        background = settings.background or survey.typical_background(pictures)
        preprocessing = Preprocessing(width, height, 1, settings.resize, background)
        return self._fitted(preprocessing, survey.traits_of(pictures))

    def _fitted(self, preprocessing: Preprocessing, traits: Array) -> Preprocessing:
        return survey.fitted(preprocessing, traits, self._channels)

    def _load(
        self, listing: Listing, cache: Cache, processes: int | None, fitting: bool
    ) -> Dataset:
        labels = label_numbers(listing, self.classes)
        groups = group_keys(
            listing, self.settings.group, self.monitor.note, listing is self.listing
        )
        progress = partial(self.monitor.progress, "Loading")
        images, faults = dataset.load(
            listing, labels, groups, self.preprocessing, cache, processes, progress, fitting
        )
        for path in sorted(faults.keys() - self.unreadable.keys()):
            self.monitor.unreadable(path, faults[path])
        self.unreadable |= faults
        return images

    def _seen(self, images: Dataset) -> Array:
        """Mark the images that the earlier model was trained on, or on whose group it was."""
        if not self.earlier:
            return np.zeros(len(images), bool)
        seen = np.isin(images.hashes, self.earlier.train_hashes)
        return seen | np.isin(images.groups, self.earlier.train_groups)

    def _classes_without(self, labels: Array) -> list[str]:
        counts = np.bincount(labels, minlength=len(self.classes))
        return [f"'{self.classes[label]}'" for label in np.flatnonzero(counts == 0)]

    def _judge_unreadable(self, images: Dataset, validation: Dataset | None, strict: bool) -> None:
        if not self.unreadable:
            return
        count = len(self.unreadable)
        share = count / (count + len(images) + len(validation or ()))
        if lost := self._classes_without(images.labels):
            reason = f"which leaves no image of {some_of(lost)}"
        elif share > MAX_UNREADABLE_SHARE:
            reason = f"which is {share:.0%} of the data"
        elif strict:
            reason = "and --strict is set"
        else:
            self.monitor.note(f"Going on without {counted(count, 'unreadable file')}.")
            return
        raise ImagerecError(
            f"{counted(count, 'file')} cannot be read, {reason}."
            f" Repair or remove {some_of(list(self.unreadable), 3)}."
        )

    def _report_conflicts(self, images: Dataset) -> None:
        if pairs := images.label_conflicts():
            listed = some_of([f"{first} = {second}" for first, second in pairs])
            self.monitor.note(f"Identical images have different labels: {listed}.")

    def _without_overlap(self, validation: Dataset, train: Dataset) -> Dataset:
        repeated = np.isin(validation.hashes, train.hashes) | self._seen(validation)
        related = np.isin(validation.groups, train.groups[train.groups > 0]) & ~repeated
        for overlap, relation in ((repeated, "identical to"), (related, "in one group with")):
            if overlap.any():
                self.monitor.note(
                    f"Not scoring {counted(int(overlap.sum()), 'validation image')} {relation}"
                    f" a training image: {some_of(list(validation.paths[overlap]), 3)}."
                )
        if len(validation) and (repeated | related).all():
            raise ImagerecError(
                "No validation image is new to the model, so there is no honest score."
                " Remove the validation folder to have images held out instead."
            )
        return validation[~(repeated | related)]
