"""Gives a trained classifier its summary of what the training images look like."""

from itertools import dropwhile

import numpy as np

from imagerec.data.dataset import Dataset
from imagerec.data.splits.assignment import split_keys
from imagerec.models.classifier import Classifier
from imagerec.models.familiarity import SAMPLE_IMAGES, Familiarity, Sample
from imagerec.models.model import mean_output
from imagerec.nn.activations import Gelu, Relu, Sigmoid, Tanh
from imagerec.nn.attention import ClassToken, TokenPool
from imagerec.nn.combinators import walk
from imagerec.nn.dense import Dense
from imagerec.nn.network import Network
from imagerec.nn.pooling import GlobalPool
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.training.feeds import make_feed
from imagerec.training.load import Examples
from imagerec.training.plan import Plan

SAMPLE_BYTES = 1 << 27
MOST_LEARNED_FEATURES = 128


def summarise_images(
    plan: Plan, examples: Examples, classifier: Classifier, job: JobContext
) -> Familiarity:
    is_frozen, is_pretrained = classifier.has_frozen_backbone, bool(examples.pretrained)
    width = None if is_pretrained else summarised_width(classifier.network)

    def embeddings(images: Dataset) -> Array:
        feed = make_feed(classifier, images, plan.augmentation.undistorted(), job.pool)
        layers = [] if is_frozen else feed.layers[:-1]
        return images.map_batches(
            lambda chosen: mean_output(layers, feed.views(chosen))[:, :width],
            feed.batch_size,
            job.pool,
        )

    count = min(SAMPLE_IMAGES, SAMPLE_BYTES // examples.train.records.dtype["pixels"].itemsize)
    train, validation = (
        _lowest_hashes(one, count) for one in (examples.train, examples.validation)
    )
    sample = Sample(
        embeddings(train),
        train.map_batches(train.pixels, len(train), job.pool),
        pictures=split_keys(train.hashes, np.zeros_like(train.groups), 0, train.copies),
        split_keys=train.split_keys(0),
    )
    # A frozen backbone has not learned from the training images, so folds of those serve as well.
    unseen_features = embeddings(validation) if validation and not is_frozen else None
    return job.once(lambda: Familiarity.fit(sample, unseen_features, is_pretrained))


def summarised_width(network: Network) -> int:
    """Say how many of its last layer's inputs to summarise, for a network trained from scratch.

    It is none if they are just the pixels in another form, since a centre would then be a picture.
    """
    kinds = [type(layer) for _, layer in walk(network.layers[:-1])]
    after_dense = set(dropwhile(lambda kind: kind is not Dense, kinds))
    if {GlobalPool, ClassToken, TokenPool} & {*kinds} or {Relu, Gelu, Sigmoid, Tanh} & after_dense:
        return min(network.outputs[network.layers[-2]][-1], MOST_LEARNED_FEATURES)
    return 0


def _lowest_hashes(images: Dataset, count: int) -> Dataset:
    """Draw a sample that follows from the images' content alone."""
    return images[images.hashes.argsort(kind="stable")[: max(1, count)]]
