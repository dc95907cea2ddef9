"""Prepares a probe, the head on a frozen backbone's features, and cross-validates it.

A linear probe starts from ridge regression, whose penalty is chosen by cross-validation, and the
training loop refines it briefly. Each fold goes the same way, so the folds' logits are an honest
sample of the final model's, and no image needs to be held out.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from imagerec.data.splits.assignment import assign_folds
from imagerec.models.backbones.published import BACKBONES
from imagerec.models.model import mean_output
from imagerec.nn.dense import Dense
from imagerec.nn.description import describe, parse
from imagerec.nn.layer import Layer
from imagerec.nn.network import Network
from imagerec.nn.normalisation import Standardise
from imagerec.nn.parameters import fixed, zeros
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.runtime.threads import ThreadPool
from imagerec.training.feeds import Feed
from imagerec.training.loop import Stage, Trainer
from imagerec.training.plan import Plan
from imagerec.training.ridge import Calibration, apply_ridge, chunks, fit_calibration, solve_ridge

FOLDS = 5
# The first of each is taken if the images cannot decide.
PENALTIES = (0.15, 0.04, 0.5, 2.0)  # For features of length 1.
DETAIL_WEIGHTS = (1.0, 0.25)  # Of the pooled patches, beside the class token.
SAMPLE = 1500  # Images. More would hardly change the choice among those.
# The length of a standardised vector of features sets how far a step moves the logits. A linear
# head needs only small steps from its start, while hidden layers learn everything in the loop.
LINEAR_LENGTH, HIDDEN_LENGTH = 1.0, 16.0


def prepare_probe(plan: Plan, feed: Feed, job: JobContext) -> Array | None:
    """Set where the feed's layers start. Return out-of-fold logits, if two folds can be made."""
    probe = _Probe(plan, feed.fetched(np.arange(len(feed.images))), job.pool)
    scale = probe.scale
    scale.mean.value, scale.deviation.value, penalty = job.once(probe.choose_scale_and_penalty)
    start, *fold_starts = job.once(lambda: probe.starts(penalty))
    if start is not None:
        _start_at(feed.layers[-1], start)
    return job.once(lambda: probe.out_of_fold_logits(fold_starts))


def _start_at(layer: Layer, start: Array | None) -> None:
    """The last row of `start` holds the biases. None stands for zeros."""
    assert isinstance(layer, Dense)
    layer.weight.initialise = zeros if start is None else fixed(start[:-1])
    layer.bias.initialise = zeros if start is None else fixed(start[-1])


class _Probe:
    """Examples are numbered as in the feed, whose layers run from `Standardise` to `Dense`."""

    def __init__(self, plan: Plan, feed: Feed, pool: ThreadPool) -> None:
        self.plan, self.feed, self.pool = plan, feed, pool
        self.scale, self.last = cast(Standardise, feed.layers[0]), cast(Dense, feed.layers[-1])
        self.is_linear = not any(isinstance(layer, Dense) for layer in feed.layers[:-1])
        self.targets, self.everything = feed.images.targets, np.arange(len(feed.images))
        # What the regression aims at: 1 for an image's classes and 0 for the others, centred.
        self.labels = np.array([plan.head.class_counts(one) for one in self.targets[:, None]], "f")
        self.labels -= self.labels.mean(axis=0)
        folds = assign_folds(feed.images.split_keys(plan.settings.seed), self.targets, FOLDS)
        self.held_out = [folds == fold for fold in np.unique(folds) if (folds != fold).any()]

    def choose_scale_and_penalty(self) -> tuple[Array, Array, float]:
        """Return the mean and the deviation that standardise the features, and ridge's penalty."""
        sample = np.argsort(self.feed.images.hashes, kind="stable")[:SAMPLE]
        features, mean = mean_output([], self.feed.views(sample)), self.scale.mean.value
        if self.plan.initial:  # Its weights depend on the standardisation that they have.
            deviations = [self.scale.deviation.value]
        else:
            mean = features.mean(axis=0)
            deviations = self._deviations(features - mean)
        choices = []
        for deviation in deviations:
            x = (features - mean) / deviation
            penalties = [penalty * _length(x) ** 2 for penalty in PENALTIES]
            losses = self._losses(x, sample, penalties)
            choices += [(*pair, deviation) for pair in zip(losses, penalties, strict=True)]
        _, penalty, deviation = min(choices, key=lambda choice: choice[0])
        return mean, deviation, penalty

    def starts(self, penalty: float) -> list[Array | None]:
        """Return a linear head's starting weights for all the images, and then for each fold."""
        if not self.is_linear:
            return [None] * (1 + len(self.held_out))

        def solve(examples: Array, outputs: Array) -> Array:
            return solve_ridge(self._rows, examples, outputs[examples], [penalty])[0]

        # One after another, since each may take 200 MB.
        solutions = [solve(np.flatnonzero(~held), self.labels) for held in self.held_out]
        outputs = np.zeros_like(self.labels)
        for held, weights in zip(self.held_out, solutions, strict=True):
            outputs[held] = self._apply(weights, np.flatnonzero(held))
        gain, biases, _ = self._calibration(outputs, self.everything)

        # With --init, the earlier weights stay as they are wherever the new images do not decide.
        earlier = np.vstack([self.last.weight.value, self.last.bias.value]) * bool(
            self.plan.initial
        )
        missing = gain * self.labels - self._apply(earlier, self.everything)
        starts = [earlier + solve(self.everything, missing), *(gain * one for one in solutions)]
        for start in starts:
            start[-1] += biases
        return [*starts]

    def out_of_fold_logits(self, starts: list[Array | None]) -> Array | None:
        """Train a fresh head for each fold. An earlier model's may have seen the images."""
        settings = replace(self.plan.settings, time=None, patience=None)
        logits = np.empty_like(self.labels)

        def train(fold: int) -> None:
            layers, held = parse(describe(self.feed.layers)), self.held_out[fold]
            network = Network(layers, self.scale.mean.shape)
            self._centre(layers, starts[fold], np.flatnonzero(~held))
            feed = replace(self.feed, layers=layers)
            stages = [Stage(feed[~held].classification(settings))]
            for _ in Trainer(
                network, stages, settings, ThreadPool(1), None, self.plan.safe_lr
            ).run():
                pass
            for chunk in chunks(np.flatnonzero(held)):
                logits[chunk] = mean_output(feed.layers, feed.views(chunk))

        return logits if self.pool.map(train, range(len(starts))) else None

    def _centre(self, layers: list[Layer], start: Array | None, examples: Array) -> None:
        """Standardise a fold by its own mean. That of all images would tell of the others."""
        offset = np.sum([self._rows(one).sum(axis=0) for one in chunks(examples)], axis=0)
        offset /= len(examples)
        scale, deviation = cast(Standardise, layers[0]), self.scale.deviation.value
        scale.mean.value = self.scale.mean.value + offset * deviation
        scale.deviation.value = deviation
        if start is not None:
            start = np.vstack([start[:-1], apply_ridge(start, offset)])
        _start_at(layers[-1], start)

    def _deviations(self, centred: Array) -> list[Array]:
        """Features are scaled in two groups, since their sizes within one carry information."""
        is_detail = np.ones(centred.shape[1], bool)
        is_detail[BACKBONES[self.plan.settings.model].global_features] = False
        deviations, length = [], LINEAR_LENGTH if self.is_linear else HIDDEN_LENGTH
        for weight in DETAIL_WEIGHTS if is_detail.any() else [1.0]:
            weights = np.where(is_detail, weight, 1).astype(np.float32)
            deviations.append(_length(centred * weights) / length / weights)
        return deviations

    def _losses(self, x: Array, sample: Array, penalties: list[float]) -> list[float]:
        """Cross-validate each penalty on the sample, whose rows are `x`."""
        labels = self.labels[sample]
        outputs = np.zeros((len(penalties), *labels.shape), np.float32)

        def predict(held: Array) -> None:
            fitted = np.flatnonzero(~held)
            solutions = solve_ridge(x.__getitem__, fitted, labels[fitted], penalties)
            outputs[:, held] = [apply_ridge(solution, x[held]) for solution in solutions]

        self.pool.map(predict, [held[sample] for held in self.held_out])
        return [
            one.loss for one in self.pool.map(lambda z: self._calibration(z, sample), [*outputs])
        ]

    def _calibration(self, outputs: Array, examples: Array) -> Calibration:
        head, targets = self.plan.head, self.targets[examples]
        loss = head.loss(targets, self.plan.settings)
        return fit_calibration(outputs, targets, head.class_counts(targets), loss)

    def _rows(self, examples: Array) -> Array:
        return mean_output([self.scale], self.feed.views(examples))

    def _apply(self, weights: Array, examples: Array) -> Array:
        return np.vstack([apply_ridge(weights, self._rows(chunk)) for chunk in chunks(examples)])


def _length(x: Array) -> float:
    """Return the root mean square length of the rows."""
    return float(np.linalg.norm(x)) / len(x) ** 0.5 or 1.0
