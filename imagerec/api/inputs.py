"""Feeds a network from decoded images: as pixels, or as features that are computed only once."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from imagerec.backend import Array, Random
from imagerec.data.augment import Augmentation
from imagerec.data.cache import Cache
from imagerec.data.dataset import Dataset
from imagerec.machine import Team
from imagerec.models.classifier import Classifier, mean_output
from imagerec.nn.layer import Layer
from imagerec.nn.layout import Flatten
from imagerec.training.objectives import Inputs


class Feed(NamedTuple):
    layers: list[Layer]  # Those that remain to be applied.
    batch: Inputs  # For training.
    views: Callable[[slice], list[Array]]  # For prediction: each side of some images.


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


def feature_feed(
    classifier: Classifier,
    images: Dataset,
    cache: Cache,
    name: object,
    team: Team,
    progress: Callable[[int, int], None],
) -> Feed:
    """Apply the stem to each side of each image now. `name` identifies the stem in the cache."""
    network, size = classifier.network, classifier.batch_size
    sides, width = 1 + classifier.flip, network.outputs[network.stem[0]][-1]
    record = np.dtype([("key", "u8"), ("features", "f4", (sides, width))])

    def compute(chosen: Array) -> Array:
        records = np.empty(len(chosen), record)
        records["key"] = images.hashes[chosen]
        for side, view in enumerate(classifier.sides(images.pixels(chosen))):
            records["features"][:, side] = mean_output(network.stem, [view])
        return records

    def produce(missing: Array) -> Iterator[Array]:
        batches = [missing[start : start + size] for start in range(0, len(missing), size)]
        for start in range(0, len(batches), 4 * team.size):
            yield from team.map(compute, batches[start : start + 4 * team.size])
            progress(min(len(missing), (start + 4 * team.size) * size), len(missing))

    records, rows = cache.table((name, sides), images.hashes, record, produce)
    features = records["features"]
    return Feed(
        network.body,
        lambda examples, epoch, _: features[rows[examples], (examples + epoch) % sides],
        lambda run: list(features[rows[run]].swapaxes(0, 1)),
    )
