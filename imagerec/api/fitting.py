"""Sets up one classifier for training, and makes a checkpoint of it afterwards."""

import math
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np

from imagerec.api import recipe
from imagerec.api.examples import Examples
from imagerec.api.inputs import Feed, feature_feed, has_compact_stem, pixel_feed
from imagerec.api.monitor import Monitor
from imagerec.backend import Array, random_stream
from imagerec.checkpoint import Checkpoint
from imagerec.data.augment import Augmentation
from imagerec.data.cache import Cache
from imagerec.data.dataset import Dataset
from imagerec.errors import SettingsError
from imagerec.machine import Team
from imagerec.models.classifier import Classifier, mean_output
from imagerec.models.family import Design
from imagerec.nn.losses import log_softmax
from imagerec.report.metrics import Scores
from imagerec.training.calibration import fit_temperature
from imagerec.training.loop import Progress, Record, Trainer, Validation
from imagerec.training.objectives import Classification

SAMPLE_IMAGES, SAMPLE_VALUES = 4000, 1 << 23  # At most, for fitting the stem.


class Fit:
    """Run `trainer` to its end, then call `finish`."""

    def __init__(
        self,
        examples: Examples,
        given: dict[str, Any],
        team: Team,
        monitor: Monitor,
        earlier: Checkpoint | None = None,
    ) -> None:
        self.examples, self.team, self.monitor, self.earlier = examples, team, monitor, earlier
        self.settings = settings = recipe.resolve(given, examples.task, earlier)
        if settings.patience and not examples.validation:
            raise SettingsError("--patience needs validation images, and there are none.")
        network, design = recipe.plan_network(settings, examples.task, earlier)
        self.classifier = Classifier(network, examples.classes, settings.flip)
        self._set_starting_weights(design)

        feed = self._feed(examples.train)
        labels, classes = examples.train.labels, len(examples.classes)
        objective = Classification(feed.layers, feed.batch, labels, classes, settings)
        validation = None
        if examples.validation:
            self._val_feed = self._feed(examples.validation)
            validation = Validation(len(examples.validation) * (1 + settings.flip), self._validate)
        usual = recipe.resolve(
            {k: v for k, v in given.items() if k != "lr"}, examples.task, earlier
        )
        self.trainer = Trainer(network, objective, settings, team, validation, safe_lr=usual.lr)

    def report(self, progress: Progress) -> None:
        if progress.restart:
            self.monitor.note(progress.restart)
        if progress.epoch:
            self.monitor.epoch(progress.epoch)
        self.monitor.progress("Training", progress.fraction, 1)

    def finish(self) -> tuple[Checkpoint, Scores | None]:
        """Calibrate the probabilities, and score the validation images if there are any."""
        examples, attempt, scores = self.examples, self.trainer.attempt, None
        if examples.validation:
            if attempt.best_epoch or not hasattr(self, "_val_logits"):
                self._validate()
            labels = examples.validation.labels
            self.classifier.temperature = fit_temperature(self._val_logits, labels)
            log_probabilities = self.classifier.log_probabilities(self._val_logits)
            scores = Scores.of(examples.classes, labels, log_probabilities)

        rules = examples.preprocessing
        settings = replace(
            self.settings,
            lr=attempt.lr,
            size=(rules.width, rules.height),
            color="grey" if rules.channels == 1 else "rgb",
            background=rules.background,
            val_fraction=examples.val_fraction,
        )
        seen = [examples.train.hashes, *([self.earlier.train_hashes] if self.earlier else [])]
        return Checkpoint(
            self.classifier,
            rules,
            asdict(settings),
            attempt.history,
            _record(scores) if scores else {},
            np.unique(np.concatenate(seen)),
            np.unique(examples.validation.hashes),
        ), scores

    def _set_starting_weights(self, design: Design) -> None:
        network, train = self.classifier.network, self.examples.train
        random = random_stream(self.settings.seed)
        count = min(SAMPLE_IMAGES, max(16, SAMPLE_VALUES // math.prod(network.example_shape)))
        design.prepare(network, train.pixels(random.permutation(len(train))[:count]), random)
        network.initialise(random)

    def _feed(self, images: Dataset) -> Feed:
        settings = self.settings
        distort = Augmentation(
            False, settings.shift, settings.zoom, settings.cutout, settings.brightness
        )
        if distort or not has_compact_stem(self.classifier):
            return pixel_feed(self.classifier, images, replace(distort, flip=settings.flip))
        progress = partial(self.monitor.progress, "Computing features")
        return feature_feed(self.classifier, images, Cache(None), None, self.team, progress)

    def _validate(self) -> Record:
        feed, labels = self._val_feed, self.examples.validation.labels

        def logits(run: slice) -> Array:
            return mean_output(feed.layers, feed.views(run))

        self._val_logits = self.classifier.map_batches(logits, len(labels), self.team)
        with np.errstate(all="ignore"):  # The guard may be about to discard these weights.
            return _record(Scores.of(self.examples.classes, labels, log_softmax(self._val_logits)))


def _record(scores: Scores) -> Record:
    return {
        "val_loss": scores.loss,
        "val_accuracy": scores.accuracy,
        "val_balanced_accuracy": scores.balanced_accuracy,
    }
