"""Fits a probe's input scale and weight decay to the features of a frozen backbone."""

import math
from dataclasses import replace

import numpy as np

from imagerec.data.splits.assignment import assign_folds
from imagerec.nn.dense import Dense
from imagerec.nn.description import describe, parse
from imagerec.nn.network import Network
from imagerec.nn.normalisation import Standardise
from imagerec.nn.parameters import zeros
from imagerec.runtime.job import JobContext
from imagerec.settings.values import Settings
from imagerec.training.feeds import Feed
from imagerec.training.loop import Stage, Trainer
from imagerec.training.objectives import ParallelFolds
from imagerec.training.plan import Plan
from imagerec.training.shards import Shards

DECAYS = (0.1, 2.0, 8.0, 24.0)
FOLDS = 5
ENOUGH_SCORED = 1000  # Images. Further folds would hardly change the choice.


def tune_probe(plan: Plan, feed: Feed, job: JobContext) -> float:
    """Set the layer that standardises the features, and return the weight decay to train with."""
    if not plan.initial:
        _standardise_features(feed)
    if plan.settings.is_fixed("weight_decay"):
        return plan.settings.weight_decay
    return _choose_decay(feed, plan.settings, job)


def _standardise_features(feed: Feed) -> None:
    """Centre each feature, but scale all alike: their relative sizes carry information."""
    layer, images = feed.layers[0], len(feed.images)
    assert isinstance(layer, Standardise)
    chosen = np.arange(0, images, max(1, images // 4000))
    sample = feed.fetched(chosen).views(chosen)[0]
    layer.mean.value = sample.mean(axis=0)
    layer.deviation.value = np.full_like(layer.mean.value, (sample - layer.mean.value).std() or 1)


def _choose_decay(feed: Feed, settings: Settings, job: JobContext) -> float:
    """Return the weight decay with the least cross-validated loss on the training images."""
    train, head = feed.images, feed.classifier.head
    folds = assign_folds(train.split_keys(settings.seed), train.targets, FOLDS)
    names, sizes = np.unique(folds, return_counts=True)
    if len(names) < 2:
        return DECAYS[1]
    # One network holds a classifier for each fold, since on few images a step is all overhead.
    is_held = folds[:, None] == names[: 1 + ENOUGH_SCORED // sizes[0]]  # (images, folds)
    scale, count, classes = feed.layers[0], is_held.shape[1], len(head.classes)
    layers = [*parse(describe(feed.layers[1:-1])), Dense(count * classes)]
    network = Network(layers, feed.classifier.network.outputs[scale][1:])
    network.trained[0].initialise = zeros
    feed = replace(feed, layers=[scale, *layers])

    is_fitted, is_scored = ~is_held.all(axis=1), is_held.any(axis=1)
    fitted = feed[is_fitted].fetched(Shards(int(is_fitted.sum()), settings, job.pool).needed())
    objective = ParallelFolds(fitted.classification(settings), ~is_held[is_fitted])
    scored, own_fold = feed[is_scored], is_held[is_scored]
    targets = scored.images.targets

    def loss(decay: float) -> float:
        trial = replace(settings, weight_decay=decay, time=None, patience=None)
        for _ in Trainer(network, [Stage(objective)], trial, job.pool).run():
            pass
        logits = scored.logits(job.pool).reshape(-1, count, classes)[own_fold]
        return job.once(lambda: head.calibrated(logits, targets).scores(logits, targets).loss)

    best, least = 0.0, math.inf
    for decay in (decay for decay in DECAYS if decay * settings.lr < 1):
        if (found := loss(decay)) >= least:
            break  # Once more decay hurts, still more hurts more.
        best, least = decay, found
    return best
