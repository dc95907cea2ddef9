"""Feeds a network from decoded images: as pixels, or as features that are computed only once."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64

from imagerec.api.monitor import Monitor
from imagerec.backend import Array, Random
from imagerec.data.augment import Augmentation
from imagerec.data.cache import Cache
from imagerec.data.dataset import Dataset
from imagerec.machine import Team
from imagerec.models.classifier import Classifier
from imagerec.models.model import mean_output
from imagerec.nn.description import describe
from imagerec.nn.layer import Layer
from imagerec.nn.layout import Flatten
from imagerec.nn.parameters import Parameter
from imagerec.training.objectives import Inputs


class Feed(NamedTuple):
    layers: list[Layer]  # Those that remain to be applied.
    batch: Inputs  # For training.
    views: Callable[[slice | Array], list[Array]]  # For prediction: each side of some images.


def pixel_feed(classifier: Classifier, images: Dataset, augment: Augmentation) -> Feed:
    def batch(examples: Array, epoch: int, random: Random) -> Array:
        return augment(images.pixels(examples), examples + epoch, random)

    return Feed(classifier.network.layers, batch, lambda run: classifier.sides(images.pixels(run)))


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


class Features:
    """Applies a stem to each side of each image in a pool, once for all the pool's subsets."""

    def __init__(self, cache: Cache, team: Team, monitor: Monitor) -> None:
        self.cache, self.team, self.monitor = cache, team, monitor
        self._name: object = None
        self._last: tuple[Array, Array]

    def feed(self, classifier: Classifier, images: Dataset, pool: Dataset, keep: bool) -> Feed:
        """With `keep`, the features are worth a place in the cache."""
        network, sides = classifier.network, 1 + classifier.flip
        stem = [parameter for parameter in network.parameters if parameter.name.startswith("0.")]
        name = (pool.origin, describe(network.stem), fingerprint(stem), sides)
        if name != self._name:
            self._name, self._last = name, self._computed(classifier, pool, name, keep)
        features, rows = self._last[0], self._last[1][images.rows]
        return Feed(
            network.body,
            lambda examples, epoch, _: features[rows[examples], (examples + epoch) % sides],
            lambda run: list(features[rows[run]].swapaxes(0, 1)),
        )

    def _computed(
        self, classifier: Classifier, pool: Dataset, name: object, keep: bool
    ) -> tuple[Array, Array]:
        """Return the features, and for each of the pool's records its row among them."""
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
        return table.records["features"], rows
