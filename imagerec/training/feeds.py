"""Feeds a network from decoded images: as pixels, or as features that are computed only once."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from xxhash import xxh3_64

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.augment import Augmentation
from imagerec.data.cache import Cache, Table
from imagerec.data.dataset import Dataset
from imagerec.models.classifier import Classifier
from imagerec.models.model import Model, mean_output
from imagerec.nn.description import describe
from imagerec.nn.layer import Layer, Run
from imagerec.nn.layout import Flatten
from imagerec.nn.parameters import Parameter
from imagerec.runtime.backend import Array
from imagerec.runtime.monitor import Monitor
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.declarations import Settings
from imagerec.training.objectives import Classification


@dataclass(frozen=True)
class Feed(ABC):
    classifier: Classifier
    layers: list[Layer]  # Those that remain to be applied.
    images: Dataset

    @abstractmethod
    def batch(self, examples: Array, epoch: int, run: Run) -> Array:
        """Return inputs for training."""

    @abstractmethod
    def views(self, examples: Array) -> list[Array]:
        """Return inputs for prediction: each side of the images."""

    def __getitem__(self, chosen: Array) -> Self:
        return replace(self, images=self.images[chosen])

    def fetched(self, wanted: Array) -> Self:
        return replace(self, images=self.images.fetched(wanted))

    def classification(self, settings: Settings) -> Classification:
        classes = len(self.classifier.classes)
        return Classification(self.layers, self.batch, self.images.labels, classes, settings)

    def logits(self, team: ThreadPool) -> Array:
        def of(examples: Array) -> Array:
            return mean_output(self.layers, self.views(examples))

        return map_images(of, self.images, self.classifier, team)


@dataclass(frozen=True)
class PixelFeed(Feed):
    augment: Augmentation

    def batch(self, examples: Array, epoch: int, run: Run) -> Array:
        return self.augment(self.images.pixels(examples), examples + epoch, run.random)

    def views(self, examples: Array) -> list[Array]:
        return self.classifier.sides(self.images.pixels(examples))


@dataclass(frozen=True)
class FeatureFeed(Feed):
    """The images' records hold (sides, features) in place of pixels."""

    def batch(self, examples: Array, epoch: int, run: Run) -> Array:
        features = self.images.records["features"]
        chosen: Array = features[self.images.rows[examples], (examples + epoch) % features.shape[1]]
        return chosen

    def views(self, examples: Array) -> list[Array]:
        return list(self.images.records["features"][self.images.rows[examples]].swapaxes(0, 1))


def map_images(
    function: Callable[[Array], Array], images: Dataset, model: Model, team: ThreadPool
) -> Array:
    """Join what `function` gives for batches of the images, each on the rank that holds them."""
    here, results = images.here, None
    if len(here):
        results = model.map_batches(lambda run: function(here[run]), len(here), team)
    parts = [part for part in team.ranks.gather((here, results)) if len(part[0])]
    places, joined = map(np.concatenate, zip(*parts, strict=True))
    ordered: Array = joined[places.argsort()]
    return ordered


def has_compact_stem(classifier: Classifier) -> bool:
    """Does the frozen stem reduce an image to a short vector, which is worth keeping?"""
    network = classifier.network
    if not network.stem or isinstance(network.stem_layers[-1], Flatten):
        return False
    return len(network.outputs[network.stem[0]]) == 2


def fingerprint(parameters: list[Parameter]) -> str:
    digest = xxh3_64()
    for parameter in parameters:
        digest.update(parameter.value.data)
    return digest.hexdigest()


def weights_of(checkpoint: Checkpoint | None) -> str:
    return fingerprint(checkpoint.model.network.parameters if checkpoint else [])


class Features:
    """Applies a stem to each side of each image in a pool, once for all the pool's subsets."""

    def __init__(self, cache: Cache, team: ThreadPool, monitor: Monitor) -> None:
        self.cache, self.team, self.monitor = cache, team, monitor
        self._name: object = None
        self._table: Table  # Its `rows` has an entry for each of the pool's records.

    def feed(self, classifier: Classifier, images: Dataset, pool: Dataset, keep: bool) -> Feed:
        """With `keep`, the features are worth a place in the cache."""
        network, sides = classifier.network, 1 + classifier.flip
        stem = [parameter for parameter in network.parameters if parameter.name.startswith("0.")]
        name = (pool.origin, describe(network.stem), fingerprint(stem), sides)
        if name != self._name:
            self._name, self._table = name, self._computed(classifier, pool[pool.here], name, keep)
        own = Table(self._table.records, self._table.rows[images.rows[images.here]])
        return FeatureFeed(classifier, network.body, images.holding(images.here, own))

    def _computed(self, classifier: Classifier, pool: Dataset, name: object, keep: bool) -> Table:
        network = classifier.network
        shape = (1 + classifier.flip, network.outputs[network.stem[0]][-1])
        record = np.dtype([("key", "u8"), ("features", "f4", shape)])

        def compute(chosen: Array) -> Array:
            records = np.empty(len(chosen), record)
            records["key"] = pool.hashes[chosen]
            for side, view in enumerate(classifier.sides(pool.pixels(chosen))):
                records["features"][:, side] = mean_output(network.stem, [view])
            return records

        def produce(missing: Array) -> Iterator[Array]:
            size = classifier.batch_size(len(missing))
            batches = [missing[start : start + size] for start in range(0, len(missing), size)]
            step = 2 * self.team.size
            for start in range(0, len(batches), step):
                yield from self.team.map(compute, batches[start : start + step])
                done = min(len(missing), (start + step) * size)
                self.monitor.progress("Computing features", done, len(missing))

        cache = self.cache if keep else Cache(None)
        table = cache.table(name, pool.hashes, record, produce)
        rows = np.full(len(pool.records), -1)
        rows[pool.rows] = table.rows
        return Table(table.records, rows)
