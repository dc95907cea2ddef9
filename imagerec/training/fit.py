"""Sets up one classifier for training, and makes a checkpoint of it afterwards."""

from dataclasses import replace
from typing import Any

import numpy as np

from imagerec.api.session import Session
from imagerec.checkpoint.format import Checkpoint
from imagerec.data.augment import Augmentation
from imagerec.data.dataset import Dataset
from imagerec.models.classifier import Classifier
from imagerec.nn.losses import log_softmax
from imagerec.report.metrics import Scores
from imagerec.runtime.backend import Array
from imagerec.settings.declarations import PRETRAINED, Settings
from imagerec.training.calibration import fit_temperature
from imagerec.training.examples import Examples
from imagerec.training.feeds import Features, Feed, PixelFeed, has_compact_stem
from imagerec.training.loop import Record, Stage, Validation
from imagerec.training.objectives import Consistency, Objective
from imagerec.training.probe import choose_decay, standardise_features


class Fit(Session):
    """Run `trainer` to its end, then call `finish`."""

    def __init__(
        self,
        examples: Examples,
        given: dict[str, Any],
        features: Features,
        earlier: Checkpoint | None = None,
        resumed: Settings | None = None,
    ) -> None:
        super().__init__(examples, given, features.team, features.monitor, earlier, resumed)
        self.features = features
        self.classifier = Classifier(self.network, examples.classes, self.settings.flip)
        self._has_frozen_backbone = (
            self.settings.model in PRETRAINED and not self.settings.fine_tune
        )
        if self._has_frozen_backbone:
            self._tune_head(chooses_decay=not resumed and "weight_decay" not in given)
        stages, validation = [Stage(self._objective())], None
        self._val_logits: Array | None = None  # From the latest validation.
        if examples.validation:
            self._val_feed = self._plain_feed(examples.validation)
            views = len(examples.validation) * (1 + self.settings.flip)
            validation = Validation(views, self._validate)
        self._make_trainer(stages, validation)

    def calibrate(self) -> Array:
        """Fit the temperature, and return the validation images' log-probabilities."""
        if self.trainer.attempt.best or self._val_logits is None:
            self._val_logits = self._val_feed.logits(self.team)
        labels = self.examples.validation.labels
        self.classifier.temperature = fit_temperature(self._val_logits, labels)
        return self.classifier.log_probabilities(self._val_logits)

    def finish(self) -> tuple[Checkpoint, Scores | None]:
        """Return the model, and its scores on the validation images if there are any."""
        examples, scores = self.examples, None
        if examples.validation:
            scores = Scores.of(examples.classes, examples.validation.labels, self.calibrate())
        return self._checkpoint(self.classifier, _record(scores) if scores else {}), scores

    def _tune_head(self, chooses_decay: bool) -> None:
        feed = self._plain_feed(self.examples.train)
        if not self.earlier:
            standardise_features(feed)
        if chooses_decay:
            decay = choose_decay(feed, self.settings, self.team)
            self.settings = replace(self.settings, weight_decay=decay)

    def _objective(self) -> Objective:
        train, unlabelled = self.examples.train, self.examples.unlabelled
        if not unlabelled:
            distorts = replace(self.augment, flip=False)
            feed = self._pixel_feed(train, self.augment) if distorts else self._plain_feed(train)
            return feed.fetched(self._needed(len(train))).classification(self.settings)
        # Labelled images are only moved, so the network also sees undistorted ones. Any shard may
        # draw any of them.
        feed = self._pixel_feed(train, replace(self.augment, zoom=0, cutout=0))
        labelled = feed.fetched(np.arange(len(train))).classification(self.settings)
        needed = self._needed(max(len(train), len(unlabelled)))
        unlabelled = unlabelled.fetched(needed[needed < len(unlabelled)])
        distorted = self._pixel_feed(unlabelled, self.augment).batch
        return Consistency(labelled, unlabelled.pixels, distorted, len(unlabelled))

    def _pixel_feed(self, images: Dataset, augment: Augmentation) -> Feed:
        return PixelFeed(self.classifier, self.network.layers, images, augment)

    def _plain_feed(self, images: Dataset) -> Feed:
        """Feed images that at most are mirrored: as features, if the stem makes short ones."""
        if not has_compact_stem(self.classifier):
            return self._pixel_feed(images, self.augment)
        pool = self.examples.pool if images.origin == self.examples.pool.origin else images
        return self.features.feed(self.classifier, images, pool, keep=self._has_frozen_backbone)

    def _validate(self) -> Record:
        self._val_logits, labels = self._val_feed.logits(self.team), self.examples.validation.labels
        with np.errstate(all="ignore"):  # The guard may be about to discard these weights.
            return _record(Scores.of(self.examples.classes, labels, log_softmax(self._val_logits)))


def _record(scores: Scores) -> Record:
    return {
        "val_loss": scores.loss,
        "val_accuracy": scores.accuracy,
        "val_balanced_accuracy": scores.balanced_accuracy,
    }
