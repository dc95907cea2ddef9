"""Fits the linear head's input scale and regularisation to a backbone's frozen features."""

import math
from dataclasses import replace

import numpy as np

from imagerec.api.inputs import Feed
from imagerec.backend import Array
from imagerec.config import Settings
from imagerec.data.split import assign_folds, unit_ranks
from imagerec.machine import Team
from imagerec.nn.description import describe, parse
from imagerec.nn.losses import log_softmax
from imagerec.nn.network import Network
from imagerec.nn.normalisation import Standardise
from imagerec.nn.parameters import zeros
from imagerec.training.calibration import fit_temperature
from imagerec.training.loop import Stage, Trainer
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


def choose_decay(feed: Feed, settings: Settings, team: Team) -> float:
    """Return the weight decay with the least cross-validated loss on the training images."""
    train = feed.images
    folds = assign_folds(unit_ranks(train.hashes, train.groups, settings.seed), train.labels, FOLDS)
    held = [np.flatnonzero(folds == fold) for fold in np.unique(folds)]
    if len(held) < 2:
        return DECAYS[1]
    held = held[: 1 + ENOUGH_SCORED // len(held[0])]
    labels = train.labels[np.concatenate(held)]
    scale = feed.layers[0]

    def held_out_logits(scored: Array, trial: Settings) -> Array:
        head = Network(parse(describe(feed.layers[1:])), feed.classifier.network.outputs[scale][1:])
        head.trained[0].initialise = zeros
        through_head = replace(feed, layers=[scale, *head.layers])
        fitted = through_head[np.setdiff1d(np.arange(len(train)), scored)]
        fitted = fitted.fetched(Shards(len(fitted.images), trial, team.ranks).needed())
        for _ in Trainer(head, [Stage(fitted.classification(trial))], trial, team).run():
            pass
        return through_head[scored].logits(team)

    def loss(decay: float) -> float:
        trial = replace(settings, weight_decay=decay, time=None, patience=None)
        logits = np.concatenate([held_out_logits(scored, trial) for scored in held])
        calibrated = log_softmax(logits / fit_temperature(logits, labels))
        return float(-calibrated[np.arange(len(labels)), labels].mean())

    best, least = 0.0, math.inf
    for decay in (decay for decay in DECAYS if decay * settings.lr < 1):
        if (found := team.ranks.gather(loss(decay))[0]) >= least:
            break  # Once more decay hurts, still more hurts more.
        best, least = decay, found
    return best
