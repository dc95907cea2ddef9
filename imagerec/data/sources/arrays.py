"""Labelled images that a program holds in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from imagerec.data.images.inputs import ImageInput, name_of
from imagerec.data.sources.listing import Listing
from imagerec.runtime.backend import Array


@dataclass
class ArrayListing(Listing):
    """Its `paths` only name the images."""

    images: Sequence[ImageInput] = ()

    @staticmethod
    def of(images: Sequence[ImageInput], labels: list[str]) -> ArrayListing:
        is_batch = isinstance(images, np.ndarray)  # Taking each image out would only cost time.
        names = [name_of(b"" if is_batch else images[n], n) for n in range(len(images))]
        return ArrayListing("The data", "train", names, labels, images=images)


def images_of(listing: Listing, places: Array | None = None) -> Sequence[ImageInput]:
    """Return what the decoder takes for a listing's images, or for those at the rising `places`."""
    images = listing.images if isinstance(listing, ArrayListing) else listing.paths
    if places is None or len(places) == len(images):
        return images
    return cast(Sequence[ImageInput], [images[place] for place in places.tolist()])
