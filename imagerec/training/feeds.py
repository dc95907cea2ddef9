"""Feeds a network from a dataset: with pixels, or with features that are computed only once."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from imagerec.data.augment import Augmentation
from imagerec.data.cache import scratch_table
from imagerec.data.dataset import Dataset
from imagerec.models.classifier import Classifier
from imagerec.models.model import mean_output
from imagerec.nn.layer import Layer, Run
from imagerec.nn.layout import Flatten
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.values import Settings
from imagerec.training.objectives import Classification


@dataclass(frozen=True)
class Feed(ABC):
    classifier: Classifier
    layers: list[Layer]  # Those that remain to be applied to what the feed gives.
    images: Dataset

    @abstractmethod
    def batch(self, examples: Array, epoch: int, run: Run) -> Array:
        """Return inputs for training."""

    @abstractmethod
    def views(self, examples: Array) -> list[Array]:
        """Return inputs for prediction, one batch for each view that the classifier averages."""

    def __getitem__(self, chosen: Array) -> Self:
        return replace(self, images=self.images[chosen])

    def fetched(self, wanted: Array) -> Self:
        return replace(self, images=self.images.fetched(wanted))

    def classification(self, settings: Settings) -> Classification:
        targets = self.images.targets
        loss = self.classifier.head.loss(targets, settings)
        return Classification(self.layers, self.batch, targets, loss)

    def logits(self, pool: ThreadPool) -> Array:
        return self.images.map_batches(
            lambda examples: mean_output(self.layers, self.views(examples)),
            self.batch_size,
            pool,
        )

    @property
    def batch_size(self) -> int:
        return self.classifier.batch_size(len(self.images))


@dataclass(frozen=True)
class PixelFeed(Feed):
    augmentation: Augmentation

    def batch(self, examples: Array, epoch: int, run: Run) -> Array:
        return self.augmentation(self.images.pixels(examples), examples + epoch, run.random)

    def views(self, examples: Array) -> list[Array]:
        return self.classifier.views(self.images.pixels(examples))


@dataclass(frozen=True)
class FeatureFeed(Feed):
    """Each record holds the stem's output for the classifier's views, then for any distorted ones.

    Training takes them in turn, epoch by epoch.
    """

    def batch(self, examples: Array, epoch: int, run: Run) -> Array:
        features = self.images.records["features"]
        chosen: Array = features[self.images.rows[examples], (examples + epoch) % features.shape[1]]
        return chosen.astype(np.float32, copy=False)

    def views(self, examples: Array) -> list[Array]:
        features, rows = self.images.records["features"], self.images.rows[examples]
        return [
            features[rows, n].astype(np.float32, copy=False)
            for n in range(self.classifier.view_count)
        ]

    @property
    def batch_size(self) -> int:
        return max(1, min(512, (1 << 20) // self.images.records.itemsize))


def make_feed(
    classifier: Classifier, images: Dataset, augmentation: Augmentation, pool: ThreadPool
) -> Feed:
    """Run the frozen stem only once for each image, where that is possible and saves time."""
    if images.has_features:
        return FeatureFeed(classifier, classifier.network.body, images)
    if augmentation.distorts or not _has_compact_stem(classifier):
        return PixelFeed(classifier, classifier.layers, images, augmentation)
    return FeatureFeed(classifier, classifier.network.body, _through_stem(classifier, images, pool))


def _has_compact_stem(classifier: Classifier) -> bool:
    """Does the stem reduce an image to a short vector, such as its principal components?"""
    network = classifier.network
    return len(network.stem_shape) == 2 and not isinstance(network.stem_layers[-1], Flatten)


def _through_stem(classifier: Classifier, images: Dataset, pool: ThreadPool) -> Dataset:
    shape = (classifier.view_count, classifier.network.stem_shape[-1])
    record, here = np.dtype([("key", "u8"), ("features", "f4", shape)]), images.here

    def compute(chosen: Array) -> Array:
        records = np.empty(len(chosen), record)
        records["key"] = chosen
        for number, view in enumerate(classifier.views(images.pixels(chosen))):
            records["features"][:, number] = classifier.stem(view)
        return records

    def produce(_: Array) -> Iterator[Array]:
        size, step = classifier.batch_size(len(here)), 16 * pool.size
        batches = [here[start : start + size] for start in range(0, len(here), size)]
        for start in range(0, len(batches), step):
            yield from pool.map(compute, batches[start : start + step])

    return images.holding(here, scratch_table(here.astype(np.uint64), record, produce))
