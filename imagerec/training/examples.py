"""From a data folder to training and validation images, with a word on all that is left out."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from imagerec.checkpoint.format import Checkpoint
from imagerec.data import dataset
from imagerec.data.cache import Cache
from imagerec.data.dataset import Dataset
from imagerec.data.images import survey
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.sources.listing import LAYOUT, Listing, Source, label_numbers
from imagerec.data.sources.walk import natural_order
from imagerec.data.splits import assignment as split
from imagerec.data.splits.groups import group_keys
from imagerec.errors import ImagerecError, counted, some_of
from imagerec.models.backbones.pretrained import Pretrained
from imagerec.models.catalogue import family_of
from imagerec.models.family import Family, Task
from imagerec.runtime.backend import Array
from imagerec.runtime.limits import MAX_UNREADABLE_SHARE
from imagerec.runtime.monitor import Monitor
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.declarations import Settings, refuse_unused
from imagerec.training import plan as recipe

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
        team: ThreadPool,
        monitor: Monitor,
        unlabelled: Listing | None = None,
    ) -> None:
        self.given, self.stated = given, Settings(**given)  # Without the defaults that adapt.
        self.earlier, self.team, self.monitor, self.unlabelled = earlier, team, monitor, unlabelled
        family = family_of(self.stated.kind)
        self._channels = 3 if isinstance(family, Pretrained) else _CHANNELS[self.stated.color]
        self.unreadable: dict[str, str] = {}
        if "train" not in source.splits:
            raise ImagerecError(f"{source.root} has no training split. {LAYOUT}")
        self.listing = source.listing("train")
        self.val_listing = source.listing("validation") if "validation" in source.splits else None
        if self.val_listing and self.val_listing.paths:
            refuse_unused(given, ["val_fraction"], f"{source.root} has its own validation images")
        ranks, listings = team.ranks, (self.listing, self.val_listing, unlabelled)
        ranks.require_same(lambda: [one and one.digest() for one in listings], "files or labels")
        self.classes = sorted(set(self.listing.labels), key=natural_order)
        if len(self.classes) < 2 and self.listing.is_labelled:
            only = f"{self.listing.folder} has only one class, '{self.classes[0]}'"
            raise ImagerecError(f"{only}, and a classifier needs two. {LAYOUT}")
        guess = partial(self._first_guess, family)
        self.preprocessing = earlier.preprocessing if earlier else ranks.from_first(guess)
        # Refuse a network that cannot work before the long wait for the images.
        settings = recipe.resolve(given, self.task, earlier)
        recipe.plan_network(settings, self.task, earlier, ranks)
        if isinstance(family, Pretrained) and not earlier and ranks.is_first:
            family.tensors(settings.weights, monitor.note)

    @property
    def task(self) -> Task:
        extra = len(self.unlabelled.paths) if self.unlabelled else 0
        return Task(len(self.listing.paths), self.classes, self.preprocessing.shape, extra)

    def examples(self, cache: Cache, strict: bool, has_folds: bool) -> Examples:
        images = self.training_images(cache)
        validation, extra = (
            self._load(listing, cache, fitting=False) if listing and listing.paths else None
            for listing in (self.val_listing, self.unlabelled)
        )
        self._judge_unreadable(images, len(validation or ()) + len(extra or ()), strict)
        self._report_conflicts(images)
        if validation is None:
            held = self._hold_out(images, has_folds)
            train, validation, fraction = images[~held], images[held], float(held.mean())
        else:
            train, validation, fraction = images, self._without_overlap(validation, images), 0.0
        if extra is not None:
            extra = extra[~extra.overlaps(validation.hashes, validation.groups)]
            if not len(extra):
                raise ImagerecError(
                    "--unlabelled has no readable image outside the validation set."
                )
        return Examples(
            self.classes, self.preprocessing, images, train, validation, fraction, extra
        )

    def _hold_out(self, images: Dataset, has_folds: bool) -> Array:
        fraction = self.given.get("val_fraction", split.default_fraction(len(images)))
        if not fraction:
            if not has_folds:
                refuse_unused(self.given, ["group"], "--val-fraction 0 makes no split")
            return np.zeros(len(images), bool)
        ranks = split.split_keys(images.hashes, images.groups, self.stated.seed)
        held = split.hold_out(ranks, images.labels, fraction, self._seen(images))
        if held.sum() < fraction * len(images) / 2:
            self.monitor.note(
                f"Only {counted(int(held.sum()), 'image')} can be held out, not {fraction:.0%}: the"
                " rest were seen before, belong to large groups, or are needed for training."
            )
        elif absent := self._classes_without(images.labels[held]):
            self.monitor.note(f"No unseen image can be spared to validate {some_of(absent)}.")
        return held

    def training_images(self, cache: Cache) -> Dataset:
        images = self._load(self.listing, cache, fitting=not self.earlier)
        if not self.earlier and len(images):
            fitted = self._fitted(self.preprocessing, images.traits)
            if fitted != self.preprocessing:  # The sample missed a colour or a deep image.
                self.preprocessing = fitted
                del images
                images = self._load(self.listing, cache, fitting=True)
        return images

    def _first_guess(self, family: Family) -> Preprocessing:
        settings = self.stated
        pictures = survey.sample_pictures(self.listing.paths, family.sides[1])
        width, height = settings.size or family.input_size(
            *survey.typical_size(pictures, *family.sides)
        )
        background = settings.background or survey.typical_background(pictures)
        preprocessing = Preprocessing(width, height, 1, settings.resize, background)
        return self._fitted(preprocessing, survey.traits_of(pictures))

    def _fitted(self, preprocessing: Preprocessing, traits: Array) -> Preprocessing:
        return survey.fitted(preprocessing, traits, self._channels)

    def _load(self, listing: Listing, cache: Cache, fitting: bool) -> Dataset:
        labels = label_numbers(listing, self.classes if listing.is_labelled else [""])
        groups = group_keys(listing, self.stated.group, self.monitor.note, listing is self.listing)
        progress = partial(self.monitor.progress, "Loading")
        images, faults = dataset.load(
            listing, labels, groups, self.preprocessing, cache, self.team, progress, fitting
        )
        for path in sorted(faults.keys() - self.unreadable.keys()):
            self.monitor.unreadable(path, faults[path])
        self.unreadable |= faults
        return images

    def _seen(self, images: Dataset) -> Array:
        """Mark the images that the earlier model was trained on, or on whose group it was."""
        if not self.earlier:
            return np.zeros(len(images), bool)
        return images.overlaps(self.earlier.train_hashes, self.earlier.train_groups)

    def _classes_without(self, labels: Array) -> list[str]:
        counts = np.bincount(labels, minlength=len(self.classes))
        return [f"'{self.classes[label]}'" for label in np.flatnonzero(counts == 0)]

    def _judge_unreadable(self, images: Dataset, others: int, strict: bool) -> None:
        if not self.unreadable:
            return
        count = len(self.unreadable)
        share = count / (count + len(images) + others)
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
        seen = validation.overlaps(train.hashes, train.groups) | self._seen(validation)
        if seen.any():
            self.monitor.note(
                f"Not scoring {counted(int(seen.sum()), 'validation image')} identical to, or in"
                f" one group with, a training image: {some_of(list(validation.paths[seen]), 3)}."
            )
        if len(validation) and seen.all():
            raise ImagerecError(
                "No validation image is new to the model, so there is no honest score."
                " Remove the validation folder to have images held out instead."
            )
        return validation[~seen]
