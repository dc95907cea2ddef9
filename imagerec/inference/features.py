"""The features of a frozen backbone, which are costly enough to compute only once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from imagerec.data.augment import Augmentation
from imagerec.data.cache import Cache
from imagerec.data.feature_cache import FeatureCache
from imagerec.data.images.inputs import ImageInput
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.images.stream import TRAIT_NAMES, TRAITS, Decoded
from imagerec.data.loading import PixelReader
from imagerec.data.splits.thumbnails import TERMS, thumbnails
from imagerec.inference.batches import map_decoded
from imagerec.models.classifier import Classifier
from imagerec.models.texture import PREVIEW_SIDE, shrunk
from imagerec.nn.layer import BATCH
from imagerec.runtime.backend import Array, random_stream
from imagerec.runtime.threads import ThreadPool

DISTORTED_VIEWS = 3  # Of each image, in place of a new distortion in every epoch.


def stores_features(classifier: Classifier, augmentation: Augmentation) -> bool:
    """A vector is always worth storing. Tokens are too large to store for distorted views."""
    batch_axis, *rest = classifier.network.stem_shape
    return batch_axis == BATCH and (
        len(rest) == 1 or (len(rest) == 2 and not augmentation.distorts)
    )


def view_count(classifier: Classifier, augmentation: Augmentation) -> int:
    """Count the times that training runs the stem on each image."""
    return classifier.view_count + DISTORTED_VIEWS * augmentation.distorts


class FeatureExtractor:
    """Runs the stem on each view of each image, unless the cache has the result."""

    def __init__(
        self,
        classifier: Classifier,
        preprocessing: Preprocessing,
        cache: Cache,
        augmentation: Augmentation = Augmentation(),  # noqa: B008  # It is immutable.
    ) -> None:
        self.classifier = classifier
        self.distortion = augmentation if augmentation.distorts else None
        self.shape = (view_count(classifier, augmentation), *classifier.network.stem_shape[1:])
        self.dtype = np.float32 if len(self.shape) == 2 else np.float16  # Tokens are many.
        self.name = classifier.stem_fingerprint(), preprocessing, self.shape, self.distortion
        self.cache = FeatureCache(cache if len(self.shape) == 2 else Cache(None), self.name)

    def __call__(self, records: Array) -> Array:
        """Return (images, views, ...)."""
        features = np.empty((len(records), *self.shape), self.dtype)
        is_cached = [self.cache.read(*pair) for pair in zip(records["hash"], features, strict=True)]
        if len(missing := np.flatnonzero(np.logical_not(is_cached))):
            for number, view in enumerate(self._views(records[missing])):
                features[missing, number] = self.classifier.stem(view)
            for place in missing:
                self.cache.write(records["hash"][place], features[place])
        return features

    def _views(self, records: Array) -> Iterator[Array]:
        yield from self.classifier.views(records["pixels"])
        if distort := self.distortion:  # An image's hash seeds it, so a rerun draws the same.
            images = list(zip(records["pixels"][:, None], records["hash"].tolist(), strict=True))
            for turn in range(DISTORTED_VIEWS):
                turns = np.array([turn])
                yield np.vstack(
                    [distort(one, turns, random_stream(key, turn)) for one, key in images]
                )


@dataclass(frozen=True)
class FeatureReader(PixelReader):
    """Its records hold an image's features, its thumbnail, and only a preview of its pixels."""

    extractor: FeatureExtractor

    activity = "Computing features"

    @property
    def name(self) -> object:
        return self.extractor.name, self.fitting

    @cached_property
    def record(self) -> np.dtype[Any]:
        pixels = ("pixels", "u1", (PREVIEW_SIDE, PREVIEW_SIDE, self.preprocessing.channels))
        computed = (
            ("thumbnail", "i2", TERMS),
            ("features", self.extractor.dtype, self.extractor.shape),
        )
        return np.dtype([("key", "u8"), ("hash", "u8"), *TRAITS, pixels, *computed], align=True)

    def read(self, images: Sequence[ImageInput], pool: ThreadPool) -> Iterator[Decoded]:
        classifier, rules = self.extractor.classifier, self.preprocessing
        return map_decoded(self._encode, images, classifier, rules, pool.threads, self.fitting)

    def _encode(self, _: int, batch: Decoded) -> Decoded:
        records, facts = np.zeros(len(batch.records), self.record), ["hash", *TRAIT_NAMES]
        records[facts] = batch.records[facts]
        records["pixels"] = shrunk(batch.records["pixels"]).round().clip(0, 255)
        records["thumbnail"] = thumbnails(batch.records["pixels"])
        records["features"] = self.extractor(batch.records)
        return Decoded(records, batch.faults)
