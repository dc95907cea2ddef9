"""Fits the linear head's input scale and regularisation to a backbone's frozen features."""

import math
from dataclasses import replace

import numpy as np

from imagerec.data.splits.assignment import assign_folds, split_keys
from imagerec.nn.dense import Dense
from imagerec.nn.description import describe, parse
from imagerec.nn.losses import log_softmax
from imagerec.nn.network import Network
from imagerec.nn.normalisation import Standardise
from imagerec.nn.parameters import zeros
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.declarations import Settings
from imagerec.training.calibration import fit_temperature
from imagerec.training.feeds import Feed
from imagerec.training.loop import Stage, Trainer
from imagerec.training.objectives import ManyHeads
from imagerec.training.shards import Shards

DECAYS = (0.1, 2.0, 8.0, 24.0)
FOLDS = 5
ENOUGH_SCORED = 1000  # Images. Further folds would hardly change the choice.


def standardise_features(feed: Feed) -> None:
    """Centre each feature, but scale all alike: their relative sizes carry information."""
    layer, images = feed.layers[0], len(feed.images)
    assert isinstance(layer, Standardise)
    chosen = np.arange(0, images, max(1, images // 4000))
    sample = feed.fetched(chosen).views(chosen)[0]
    layer.mean.value = sample.mean(axis=0)
    layer.deviation.value = np.full_like(layer.mean.value, (sample - layer.mean.value).std() or 1)


def choose_decay(feed: Feed, settings: Settings, team: ThreadPool) -> float:
    """Return the weight decay with the least cross-validated loss on the training images."""
    train = feed.images
    folds = assign_folds(split_keys(train.hashes, train.groups, settings.seed), train.labels, FOLDS)
    names, sizes = np.unique(folds, return_counts=True)
    if len(names) < 2:
        return DECAYS[1]
    # One network has a head for each fold, since on few images a step's cost is all overhead.
    is_held = folds[:, None] == names[: 1 + ENOUGH_SCORED // sizes[0]]  # (images, heads)
    scale, heads, classes = feed.layers[0], is_held.shape[1], len(feed.classifier.classes)
    layers = [*parse(describe(feed.layers[1:-1])), Dense(heads * classes)]
    network = Network(layers, feed.classifier.network.outputs[scale][1:])
    network.trained[0].initialise = zeros
    feed = replace(feed, layers=[scale, *layers])

    is_fitted, is_scored = ~is_held.all(axis=1), is_held.any(axis=1)
    fitted = feed[is_fitted].fetched(Shards(int(is_fitted.sum()), settings, team.ranks).needed())
    objective = ManyHeads(fitted.classification(settings), ~is_held[is_fitted])
    scored, own_head = feed[is_scored], is_held[is_scored]
    labels = scored.images.labels

    def loss(decay: float) -> float:
        trial = replace(settings, weight_decay=decay, time=None, patience=None)
        for _ in Trainer(network, [Stage(objective)], trial, team).run():
            pass
        logits = scored.logits(team).reshape(-1, heads, classes)[own_head]
        calibrated = log_softmax(logits / fit_temperature(logits, labels))
        return float(-calibrated[np.arange(len(labels)), labels].mean())

    best, least = 0.0, math.inf
    for decay in (decay for decay in DECAYS if decay * settings.lr < 1):
        if (found := team.ranks.gather(loss(decay))[0]) >= least:
            break  # Once more decay hurts, still more hurts more.
        best, least = decay, found
    return best
