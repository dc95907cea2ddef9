"""Keeps what a model was trained on out of its score, and counts all that is left out."""

import os
from collections.abc import Iterator
from functools import partial

import numpy as np

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.sources.listing import SPLIT_NAMES, Listing
from imagerec.data.splits.groups import group_keys
from imagerec.errors import ImagerecError, counted
from imagerec.inference.predictor import Applied, Function, apply
from imagerec.runtime.backend import Array
from imagerec.runtime.monitor import Monitor


class Unseen:
    """An image counts as seen if it, or another of its group, was a training image."""

    def __init__(
        self,
        model: Checkpoint,
        listing: Listing,
        include_seen: bool,
        monitor: Monitor,
    ) -> None:
        self.model, self.listing, self.folder, self.monitor = (
            model,
            listing,
            listing.folder,
            monitor,
        )
        self.groups = group_keys(listing, model.settings.get("group"), lambda _: None, False)
        self.include_seen = include_seen
        self.unreadable: dict[str, str] = {}
        self._is_related = np.isin(self.groups, model.train_groups)
        self._trained, self._held = (
            set(one.tolist()) for one in (model.train_hashes, model.val_hashes)
        )
        self._identical = self._related = 0
        self._has_held_out = False

    @property
    def excluded(self) -> int:
        return 0 if self.include_seen else self._identical + self._related

    def apply(self, function: Function, threads: int | None) -> Iterator[Applied]:
        progress = partial(self.monitor.progress, "Evaluating")
        for run in apply(function, self.model, self.listing.paths, threads, progress, self._wanted):
            for path, fault in run.unreadable.items():
                self.unreadable[path] = fault
                self.monitor.unreadable(path, fault)
            yield run
        if self._related:
            count = counted(self._related, "image")
            self.monitor.note(f"Counting {count} in one group with a training image as seen.")

    def require_some(self, scored: int) -> None:
        if not scored and not self.excluded:
            raise ImagerecError(f"No image in {self.folder} could be read.")
        if not scored:
            raise ImagerecError(
                f"The model was trained on all {counted(self.excluded, 'image')} in {self.folder},"
                " so they cannot show how it does on new ones. Evaluate on other images, or pass"
                " --include-seen for the training score."
            )

    def split_name(self) -> str:
        split, overlaps = self.listing.split, self._identical or self._related
        if overlaps and self.include_seen:
            return "training"
        if split == "train":  # The data is unsplit, but the folder may itself be a split.
            split = SPLIT_NAMES.get(os.path.basename(os.path.abspath(self.folder)).lower(), split)
        if split != "train":
            return split
        return "held-out" if overlaps and self._has_held_out else "all"

    def _wanted(self, places: Array, hashes: Array) -> Array:
        seen: Array = np.array([one in self._trained for one in hashes.tolist()], bool)
        self._identical += int(seen.sum())
        self._has_held_out |= not self._held.isdisjoint(hashes.tolist())
        self._related += int((self._is_related[places] & ~seen).sum())
        seen |= self._is_related[places]
        return ~seen | self.include_seen
