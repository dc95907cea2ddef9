"""Sets up one classifier for training, and makes a checkpoint of it afterwards."""

import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from imagerec.api import recipe
from imagerec.api.examples import Examples
from imagerec.api.head import choose_decay, standardise_features
from imagerec.api.inputs import Features, Feed, has_compact_stem, pixel_feed
from imagerec.backend import Array, random_stream
from imagerec.checkpoint import Checkpoint
from imagerec.config import PRETRAINED
from imagerec.data.augment import Augmentation
from imagerec.data.dataset import Dataset
from imagerec.errors import SettingsError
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
        features: Features,
        earlier: Checkpoint | None = None,
    ) -> None:
        self.examples, self.features, self.earlier = examples, features, earlier
        self.team, self.monitor = features.team, features.monitor
        self.settings = settings = recipe.resolve(given, examples.task, earlier)
        if settings.patience and not examples.validation:
            raise SettingsError("--patience needs validation images, and there are none.")
        network, design = recipe.plan_network(settings, examples.task, earlier)
        self.classifier = Classifier(network, examples.classes, settings.flip)
        self._set_starting_weights(design)

        feed = self._feed(examples.train)
        labels, classes = examples.train.labels, len(examples.classes)
        if self._has_frozen_backbone and feed.layers is not network.layers:
            if not earlier:
                standardise_features(feed, len(labels))
            if "weight_decay" not in given:
                decay = choose_decay(feed, examples.train, classes, settings, self.team)
                self.settings = settings = replace(settings, weight_decay=decay)
        objective = Classification(feed.layers, feed.batch, labels, classes, settings)
        validation = None
        self._val_logits: Array | None = None  # From the latest validation.
        if examples.validation:
            self._val_feed = self._feed(examples.validation)
            validation = Validation(len(examples.validation) * (1 + settings.flip), self._validate)
        usual = recipe.resolve(
            {k: v for k, v in given.items() if k != "lr"}, examples.task, earlier
        )
        self.trainer = Trainer(
            network, objective, settings, self.team, validation, safe_lr=usual.lr
        )

    def report(self, progress: Progress) -> None:
        if progress.restart:
            self.monitor.note(progress.restart)
        if progress.epoch:
            self.monitor.epoch(progress.epoch)
        self.monitor.progress("Training", progress.fraction, 1)

    def calibrate(self) -> Array:
        """Fit the temperature, and return the validation images' log-probabilities."""
        if self.trainer.attempt.best_epoch or self._val_logits is None:
            self._val_logits = self._validation_logits()
        labels = self.examples.validation.labels
        self.classifier.temperature = fit_temperature(self._val_logits, labels)
        return self.classifier.log_probabilities(self._val_logits)

    def finish(self) -> tuple[Checkpoint, Scores | None]:
        """Return the model, and its scores on the validation images if there are any."""
        examples, attempt, scores = self.examples, self.trainer.attempt, None
        if examples.validation:
            scores = Scores.of(examples.classes, examples.validation.labels, self.calibrate())
        rules = examples.preprocessing
        settings = replace(
            self.settings,
            lr=attempt.lr,
            weights=self.settings.weights and Path(self.settings.weights).name,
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
        pool = self.examples.pool if images.origin == self.examples.pool.origin else images
        return self.features.feed(self.classifier, images, pool, keep=self._has_frozen_backbone)

    @property
    def _has_frozen_backbone(self) -> bool:
        return self.settings.model in PRETRAINED and not self.settings.fine_tune

    def _validation_logits(self) -> Array:
        def logits(run: slice) -> Array:
            return mean_output(self._val_feed.layers, self._val_feed.views(run))

        return self.classifier.map_batches(logits, len(self.examples.validation), self.team)

    def _validate(self) -> Record:
        self._val_logits, labels = self._validation_logits(), self.examples.validation.labels
        with np.errstate(all="ignore"):  # The guard may be about to discard these weights.
            return _record(Scores.of(self.examples.classes, labels, log_softmax(self._val_logits)))


def _record(scores: Scores) -> Record:
    return {
        "val_loss": scores.loss,
        "val_accuracy": scores.accuracy,
        "val_balanced_accuracy": scores.balanced_accuracy,
    }
