"""Trains a classifier on examples, as a plan says. It touches no file of the run."""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass, replace

import numpy as np

from imagerec.models.classifier import Classifier
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.settings.values import Settings
from imagerec.training.feeds import Feed, PixelFeed, make_feed
from imagerec.training.initialise import initial_network
from imagerec.training.load import Examples
from imagerec.training.loop import Progress, Record, Stage, Trainer, Validation
from imagerec.training.objectives import Consistency, Objective
from imagerec.training.plan import Plan
from imagerec.training.probe import prepare_probe
from imagerec.training.shards import Shards
from imagerec.training.spreading import with_pseudo_labels

# Takes a trainer through its steps. A run that can be resumed has one that saves between them.
Driver = Callable[[Trainer], Generator[Progress]]


@dataclass(frozen=True)
class Outcome:
    """What a run found out."""

    settings: Settings  # The plan's, with the rate, decay and epochs that the run ended on.
    history: list[Record]
    restarts: int


@dataclass(frozen=True)
class Fitted:
    classifier: Classifier  # Its head is not calibrated yet.
    outcome: Outcome
    validation_logits: Array | None
    out_of_fold_logits: Array | None = None  # For the training images, if a probe has them.
    used_unlabelled: bool = False


def fit(plan: Plan, examples: Examples, job: JobContext, driver: Driver = Trainer.run) -> Fitted:
    settings, pool, out_of_fold_logits = plan.settings, job.pool, None
    classifier = examples.pretrained or plan.classifier(
        initial_network(plan, max(examples.learned_from, key=len), job)
    )
    classifier.head = plan.head.for_training(examples.train.targets, settings)
    used_unlabelled = bool(examples.unlabelled) and not plan.is_probe
    if used_unlabelled:
        objective = _consistency(plan, classifier, examples, job)
    else:
        feed = make_feed(classifier, examples.train, plan.augmentation, pool)
        if plan.is_probe:
            out_of_fold_logits = prepare_probe(plan, feed, job)
            if examples.unlabelled and (more := with_pseudo_labels(feed, examples.unlabelled, job)):
                feed, used_unlabelled = more, True
                prepare_probe(plan, feed, job)  # The out-of-fold logits stay those of real labels.
            settings = replace(settings, time=None)  # Only the features take long.
        needed = Shards(len(feed.images), settings, pool).needed()
        objective = feed.fetched(needed).classification(settings)

    validator = None
    if examples.validation:
        undistorted = plan.augmentation.undistorted()
        validator = _Validator(make_feed(classifier, examples.validation, undistorted, pool), job)
    validation = Validation(validator.views, validator.measure) if validator else None
    stages = [Stage(objective)]
    trainer = Trainer(classifier.network, stages, settings, pool, validation, plan.safe_lr)
    outcome = run_to_end(trainer, job, driver)
    if validator and (trainer.attempt.best or validator.logits is None):
        validator.measure()  # Early stopping went back to other weights, or the run was resumed.
    outcome = replace(outcome, settings=replace(outcome.settings, time=plan.settings.time))
    validation_logits = validator.logits if validator else None
    return Fitted(classifier, outcome, validation_logits, out_of_fold_logits, used_unlabelled)


def run_to_end(trainer: Trainer, job: JobContext, driver: Driver) -> Outcome:
    if budget := trainer.settings.time:
        trainer.deadline = job.started + budget
    with closing(driver(trainer)) as steps:
        for progress in steps:
            if progress.restart:
                job.monitor.note(progress.restart)
            if progress.epoch:
                job.monitor.epoch(progress.epoch)
            job.monitor.progress("Training", progress.fraction, 1)
    attempt = trainer.attempt
    settings = replace(trainer.settings, lr=attempt.lr, epochs=attempt.epochs)
    return Outcome(settings, attempt.history, attempt.restarts)


class _Validator:
    """Scores the network as it is now, and keeps the logits."""

    def __init__(self, feed: Feed, job: JobContext) -> None:
        self.feed, self.pool = feed, job.pool
        self.views = len(feed.images) * feed.classifier.view_count
        self.logits: Array | None = None

    @np.errstate(all="ignore")  # The guard may be about to discard these weights.
    def measure(self) -> Record:
        self.logits = self.feed.logits(self.pool)
        return self.feed.classifier.head.scores(self.logits, self.feed.images.targets).record()


def _consistency(
    plan: Plan, classifier: Classifier, examples: Examples, job: JobContext
) -> Objective:
    train, unlabelled, augmentation = examples.train, examples.unlabelled, plan.augmentation
    # Labelled images are only moved, so that the network also sees undistorted ones.
    moved = PixelFeed(classifier, classifier.layers, train, replace(augmentation, zoom=0, cutout=0))
    labelled = moved.fetched(np.arange(len(train)))  # Any shard may draw any of them.
    needed = Shards(max(len(train), len(unlabelled)), plan.settings, job.pool).needed()
    unlabelled = unlabelled.fetched(needed[needed < len(unlabelled)])
    distorted = PixelFeed(classifier, classifier.layers, unlabelled, augmentation)
    return Consistency(
        labelled.classification(plan.settings), unlabelled.pixels, distorted.batch, len(unlabelled)
    )
