"""The one rule for whether a model has already seen an image."""

from dataclasses import dataclass

import numpy as np

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.dataset import Dataset
from imagerec.runtime.backend import Array


@dataclass(frozen=True)
class SeenImages:
    """An image counts as seen if it has the pixels or the group of one of these."""

    hashes: Array  # Both are sorted, and hold no value twice.
    groups: Array

    @staticmethod
    def by(checkpoint: Checkpoint) -> "SeenImages":
        return SeenImages(checkpoint.train_hashes, checkpoint.train_groups)

    @staticmethod
    def of(*datasets: Dataset) -> "SeenImages":
        groups = [images.groups[images.groups > 0] for images in datasets]  # 0 is no group.
        return SeenImages(_union(*(images.hashes for images in datasets)), _union(*groups))

    def __or__(self, other: "SeenImages") -> "SeenImages":
        return SeenImages(_union(self.hashes, other.hashes), _union(self.groups, other.groups))

    def among(self, images: Dataset) -> Array:
        """Mark the images that count as seen."""
        return self.marks(images.hashes, images.groups)

    def marks(self, hashes: Array, groups: Array) -> Array:
        is_seen: Array = is_in(hashes, self.hashes) | is_in(groups, self.groups)
        return is_seen


def is_in(values: Array, ordered: Array) -> Array:
    """Do as `numpy.isin` does, without sorting the second array again for each batch."""
    found: Array = ordered.searchsorted(values, "right") > ordered.searchsorted(values)
    return found


def _union(*parts: Array) -> Array:
    joined = np.sort(np.concatenate(parts))  # `unique` takes ten times as long.
    distinct: Array = np.concatenate([joined[:1], joined[1:][joined[1:] != joined[:-1]]])
    return distinct
