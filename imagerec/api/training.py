"""`train`: from a data folder to a checkpoint."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT, PathLike, recipe
from imagerec.api.caching import open_cache
from imagerec.api.destination import Destination
from imagerec.api.examples import Loader
from imagerec.api.fitting import Fit
from imagerec.api.folds import CrossValidation, cross_validate
from imagerec.api.gating import Gates, Recalls
from imagerec.api.inference import load
from imagerec.api.inputs import Features
from imagerec.api.monitor import Monitor
from imagerec.api.outputs import refuse_inside
from imagerec.api.running import Runner
from imagerec.checkpoint import Checkpoint
from imagerec.config import PRETRAINED, read_value, whole
from imagerec.data.sources import Unlabelled, open_source
from imagerec.errors import SettingsError, some_of
from imagerec.machine import Team
from imagerec.models.classifier import Classifier
from imagerec.report.metrics import Scores

GOOD_SCORE, PHOTO_SIDE = 0.85, 64


@dataclass(frozen=True)
class TrainResult:
    """If a gate was missed, `checkpoint` is the rejected model and `out` is as it was."""

    checkpoint: Path
    classes: list[str]
    images: int  # Training plus validation.
    unreadable: dict[str, str]  # Path to cause.
    validation: Scores | None
    cross_validation: CrossValidation | None
    restarts: int
    seconds: float
    missed_gates: list[str]
    better_model: str | None  # A --model that should do much better on this data.

    @property
    def val_accuracy(self) -> float | None:
        return self.validation.accuracy if self.validation else None


def train(
    data: PathLike,
    out: PathLike = DEFAULT_CHECKPOINT,
    *,
    config: PathLike | Sequence[PathLike] = (),
    labels: PathLike | None = None,
    unlabelled: PathLike | None = None,
    init: PathLike | None = None,
    resume: bool = False,
    strict: bool = False,
    folds: int | None = None,
    min_accuracy: float | None = None,
    min_class_recall: Recalls | None = None,
    baseline: PathLike | Checkpoint | None = None,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
    **settings: Any,
) -> TrainResult:
    """Train a classifier on `data` and write it to `out`.

    `settings` are the fields of `Settings`, such as `lr=0.01`; they win over `config`. Gates
    judge the cross-validated score if `folds` is given, and else the validation score.
    """
    started = time.monotonic()
    monitor, destination = monitor or Monitor(), Destination(Path(out))
    given, gates = recipe.gather(config, settings), Gates(min_accuracy, min_class_recall, baseline)
    folds = folds if folds is None else read_value("folds", whole(2, 100), folds)
    source = open_source(data, labels, monitor.note)
    extra = Unlabelled(unlabelled, monitor.note).listing("train") if unlabelled else None
    for folder in filter(None, (data, unlabelled)):
        refuse_inside(folder, out, "--out")
    store = open_cache(data, cache, cache_dir, cache_limit, monitor)

    with destination.claimed(), store, Team(threads) as team:
        conditions = gates.options + ["folds"] * bool(folds)
        runner = Runner(destination, given, conditions, resume, monitor, started)
        if folds and (init or unlabelled or runner.given.keys() & {"time", "patience"}):
            raise SettingsError(
                "--folds cannot go with --init, --unlabelled, --time or --patience."
            )
        earlier = load(init) if init else None
        given = recipe.inherit(runner.given, earlier) if earlier else runner.given
        recipe.check_given(given)
        loader = Loader(source, given, earlier, monitor, extra)
        gates.check_classes(loader.classes)
        known = earlier.model.classes if earlier and isinstance(earlier.model, Classifier) else []
        if dropped := sorted({*known} - {*loader.classes}):
            monitor.note(f"Dropping the classes of {init} that {data} lacks: {some_of(dropped)}.")

        examples = loader.examples(store, threads, strict, has_folds=bool(folds))
        if gates and not (examples.validation or folds):
            raise SettingsError("A gate needs validation images or --folds.")
        features = Features(store, team, monitor)
        folded = cross_validate(examples, given, features, folds) if folds else None
        runner.run(fit := Fit(examples, given, features, earlier))

        checkpoint, scores = fit.finish()
        judged, images = (folded.scores, examples.pool) if folded else (scores, examples.validation)
        missed = (
            gates.missed(judged, list(images.paths), images.groups, threads, monitor)
            if judged
            else []
        )
        path = destination.reject(checkpoint) if missed else destination.publish(checkpoint)

    return TrainResult(
        checkpoint=path,
        classes=examples.classes,
        images=len(examples.train) + len(examples.validation),
        unreadable=loader.unreadable,
        validation=scores,
        cross_validation=folded,
        restarts=fit.trainer.attempt.restarts,
        seconds=time.monotonic() - started,
        missed_gates=missed,
        better_model=_better_model(fit, judged),
    )


def _better_model(fit: Fit, scores: Scores | None) -> str | None:
    """Name a model that suits the data better, after a poor score on what look like photos."""
    traits, model = fit.examples.train.traits(), fit.settings.model
    if not scores or scores.balanced_accuracy >= GOOD_SCORE or model in PRETRAINED:
        return None
    if np.median(traits["size"].min(axis=1)) >= PHOTO_SIDE:
        return "dinov2-small"
    return "cnn" if model == "mlp" and traits["is_colour"].mean() > 0.5 else None
