"""The one rule for whether a model has already seen an image."""

from dataclasses import dataclass

import numpy as np

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.dataset import Dataset
from imagerec.data.hashes import distinct, is_in
from imagerec.data.splits import sketches
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool


@dataclass(frozen=True)
class SeenImages:
    """An image counts as seen if it is one of these, a near copy of one, or in the group of one."""

    hashes: Array  # These and the groups are sorted, and hold no value twice.
    groups: Array
    sketches: list[Array]
    validated: Array  # Hashes of the validation images, which were checked for copies before.

    @staticmethod
    def by(model: Checkpoint) -> SeenImages:
        return SeenImages(model.train_hashes, model.train_groups, model.sketches, model.val_hashes)

    @staticmethod
    def none() -> SeenImages:
        return SeenImages(empty := np.empty(0, np.uint64), empty, [], empty)

    def plus(self, images: Dataset, pool: ThreadPool) -> SeenImages:
        """Add the images, and sketch those that have a thumbnail and no sketch yet."""
        new = images[~is_in(images.hashes, self.hashes)] if self.sketches else images
        sketched = (
            [sketches.sketches(new.thumbnails, new.copies, pool)] if new.thumbnails.size else []
        )
        return SeenImages(
            distinct(self.hashes, images.hashes),
            distinct(self.groups, images.groups[images.groups > 0]),  # 0 is no group.
            self.sketches + [one for one in sketched if len(one)],
            self.validated,
        )

    def among(self, images: Dataset) -> Array:
        """Mark the images that count as seen."""
        return self.marks(images.hashes, images.groups, images.thumbnails)

    def marks(self, hashes: Array, groups: Array, thumbnails: Array | None) -> Array:
        """Without thumbnails, near copies are not looked for."""
        is_seen: Array = is_in(hashes, self.hashes) | is_in(groups, self.groups)
        if thumbnails is not None and thumbnails.size:
            for stored in self.sketches:
                is_seen |= sketches.is_copy(thumbnails, stored) & ~is_in(hashes, self.validated)
        return is_seen
