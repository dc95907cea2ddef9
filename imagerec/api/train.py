"""`train`: from a data folder to a checkpoint."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT, PathLike
from imagerec.api.caching import open_cache
from imagerec.api.job import assembled
from imagerec.api.running import Runner
from imagerec.checkpoint.format import Checkpoint
from imagerec.data.sources.opening import Unlabelled, open_source
from imagerec.errors import SettingsError, some_of
from imagerec.inference.gating import Gates, Recalls
from imagerec.inference.predictor import load
from imagerec.models.classifier import Classifier
from imagerec.outputs.purposes import CLASSIFIER
from imagerec.outputs.run_files import RunFiles
from imagerec.report.metrics import Scores
from imagerec.runtime.monitor import Monitor
from imagerec.settings.declarations import PRETRAINED, read_value, whole
from imagerec.training import plan as recipe
from imagerec.training.examples import Loader
from imagerec.training.feeds import Features, weights_of
from imagerec.training.fit import Fit
from imagerec.training.folds import CrossValidation, cross_validate

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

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
    overwrite: bool = False,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
    comm: "Intracomm | None" = None,
    **settings: Any,
) -> TrainResult:
    """Train a classifier on `data` and write it to `out`.

    `settings` are the fields of `Settings`, such as `lr=0.01`; they win over `config`. Gates
    judge the cross-validated score if `folds` is given, and else the validation score. With an
    mpi4py communicator as `comm`, all its ranks make this call and train one model.
    """
    started = time.monotonic()
    with assembled(comm, threads, monitor) as (team, monitor), ExitStack() as held:
        given = recipe.gather(config, settings)
        gates = Gates(min_accuracy, min_class_recall, baseline)
        folds = folds if folds is None else read_value("folds", whole(2, 100), folds)
        files = RunFiles(out, CLASSIFIER, overwrite, [data, unlabelled, labels, init, baseline])
        runner = Runner(files, gates.options + ["folds"] * bool(folds), team.ranks, monitor)
        earlier = load(init) if init else None
        team.ranks.require_same(
            lambda: (given, os.fspath(out), resume, folds, gates.options, weights_of(earlier)),
            "options",
        )
        source = open_source(data, labels, monitor.note)
        extra = Unlabelled(unlabelled, monitor.note).listing("train") if unlabelled else None
        store = held.enter_context(open_cache(data, cache, cache_dir, cache_limit, monitor))

        given = held.enter_context(runner.opened(given, resume))
        if folds and (init or unlabelled or given.keys() & {"time", "patience"}):
            raise SettingsError(
                "--folds cannot go with --init, --unlabelled, --time or --patience."
            )
        given = recipe.inherit(given, earlier) if earlier else given
        recipe.check_given(given)
        loader = Loader(source, given, earlier, team, monitor, extra)
        gates.check_classes(loader.classes)
        known = earlier.model.classes if earlier and isinstance(earlier.model, Classifier) else []
        if dropped := sorted({*known} - {*loader.classes}):
            monitor.note(f"Dropping the classes of {init} that {data} lacks: {some_of(dropped)}.")

        examples = loader.examples(store, strict, has_folds=bool(folds))
        if gates and not (examples.validation or folds):
            raise SettingsError("A gate needs validation images or --folds.")
        features = Features(store, team, monitor)
        folded = cross_validate(examples, given, features, folds) if folds else None
        runner.run(fit := Fit(examples, given, features, earlier, runner.resumed))

        checkpoint, scores = fit.finish()
        judged, images = (folded.scores, examples.pool) if folded else (scores, examples.validation)
        judge = partial(gates.missed, judged, images.paths.tolist(), images.groups)
        missed = team.ranks.from_first(lambda: judge(team.threads, monitor))
        path = runner.finish(checkpoint, is_accepted=not missed)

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
    traits, model = fit.examples.train.traits, fit.settings.model
    if not scores or scores.balanced_accuracy >= GOOD_SCORE or model in PRETRAINED:
        return None
    if np.median(traits["size"].min(axis=1)) >= PHOTO_SIDE:
        return "dinov2-small"
    return "cnn" if model == "mlp" and traits["is_colour"].mean() > 0.5 else None
