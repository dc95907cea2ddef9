"""`train`: from a data folder to a checkpoint."""

import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT, PathLike, recipe
from imagerec.api.destination import Destination
from imagerec.api.examples import Loader
from imagerec.api.fitting import Fit
from imagerec.api.folds import CrossValidation, cross_validate
from imagerec.api.gating import Gates, Recalls
from imagerec.api.inference import load
from imagerec.api.inputs import Features
from imagerec.api.monitor import Monitor
from imagerec.api.outputs import refuse_inside
from imagerec.api.resuming import Unfinished, write_unfinished
from imagerec.checkpoint import Checkpoint
from imagerec.config import POSITIVE, PRETRAINED, read_value, refuse_unused, whole
from imagerec.data.cache import Cache, default_folder
from imagerec.data.sources import open_source
from imagerec.errors import SettingsError, some_of
from imagerec.limits import CACHE_GB
from imagerec.machine import Team
from imagerec.report.metrics import Scores

SAVE_EVERY_SECONDS = 10.0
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
    if folds is not None:
        folds = read_value("folds", whole(2, 100), folds)
        if init or given.keys() & {"time", "patience"}:
            raise SettingsError("--folds cannot go with --init, --time or --patience.")
    source = open_source(data, labels, monitor.note)
    refuse_inside(data, out, "--out")
    store = open_cache(data, cache, cache_dir, cache_limit, monitor)

    with destination.claimed(), store, Team(threads) as team:
        unfinished = _unfinished(destination, monitor) if resume else None
        given = unfinished.settings_for(given) if unfinished else given
        earlier = load(init) if init else None
        given = recipe.inherit(given, earlier) if earlier else given
        recipe.check_given(given)
        loader = Loader(source, given, earlier, monitor)
        gates.check_classes(loader.classes)
        if earlier and (dropped := sorted({*earlier.classifier.classes} - {*loader.classes})):
            monitor.note(f"Dropping the classes of {init} that {data} lacks: {some_of(dropped)}.")

        examples = loader.examples(store, threads, strict, has_folds=bool(folds))
        if gates and not (examples.validation or folds):
            raise SettingsError("A gate needs validation images or --folds.")
        features = Features(store, team, monitor)
        folded = cross_validate(examples, given, features, folds) if folds else None
        fit = Fit(examples, given, features, earlier)
        if unfinished:
            unfinished.restore(fit)
            monitor.note(f"Resuming at {fit.trainer.attempt.fraction:.0%} of the run.")
        elif destination.unfinished.exists():
            aside = destination.set_unfinished_aside()
            monitor.note(
                f"An unfinished run is now {aside}. To continue it instead, rename it to"
                f" {destination.unfinished.name} and pass --resume."
            )
        _run(fit, destination, given, started - (unfinished.seconds if unfinished else 0))

        checkpoint, scores = fit.finish()
        judged, images = (folded.scores, examples.pool) if folded else (scores, examples.validation)
        missed = gates.missed(judged, list(images.paths), threads, monitor) if judged else []
        path = destination.reject(checkpoint) if missed else destination.publish(checkpoint)
        destination.unfinished.unlink(missing_ok=True)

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


def open_cache(
    data: PathLike, wanted: bool, folder: PathLike | None, limit: float | None, monitor: Monitor
) -> Cache:
    if not wanted:
        options = {"cache_dir": folder, "cache_limit": limit}
        given = {name: value for name, value in options.items() if value is not None}
        refuse_unused(given, list(options), "--no-cache is set")
        return Cache(None)
    refuse_inside(data, folder := folder or default_folder(), "--cache-dir")
    limit = CACHE_GB if limit is None else read_value("cache_limit", POSITIVE, limit)
    return Cache(Path(folder), limit, monitor.note)


def _better_model(fit: Fit, scores: Scores | None) -> str | None:
    """Name a model that suits the data better, after a poor score on what look like photos."""
    traits, model = fit.examples.train.traits(), fit.settings.model
    if not scores or scores.balanced_accuracy >= GOOD_SCORE or model in PRETRAINED:
        return None
    if np.median(traits["size"].min(axis=1)) >= PHOTO_SIDE:
        return "dinov2-small"
    return "cnn" if model == "mlp" and traits["is_colour"].mean() > 0.5 else None


def _unfinished(destination: Destination, monitor: Monitor) -> Unfinished | None:
    if destination.unfinished.exists():
        return Unfinished.read(destination.unfinished)
    monitor.note(f"There is no {destination.unfinished} to resume, so the run starts afresh.")
    return None


def _run(fit: Fit, destination: Destination, given: dict[str, Any], started: float) -> None:
    """Train to the end, saving the state now and then, and when asked to stop."""
    trainer, saved = fit.trainer, time.monotonic()
    if fit.settings.time:
        trainer.deadline = started + fit.settings.time
    with _deferred_signals() as interrupted:
        for progress in trainer.run():
            fit.report(progress)
            now, stopping = time.monotonic(), interrupted.is_set()
            if (stopping or now - saved > SAVE_EVERY_SECONDS) and trainer.is_finite:
                spent = now - started
                write = partial(write_unfinished, fit=fit, given=given, seconds=spent)
                destination.write(destination.unfinished, write)
                saved = time.monotonic()
                if stopping:
                    fit.monitor.note(f"Saved {destination.unfinished}. Add --resume to continue.")
                    raise KeyboardInterrupt


@contextmanager
def _deferred_signals() -> Iterator[threading.Event]:
    """Let a step finish before Ctrl-C or SIGTERM acts. A second signal acts at once."""
    interrupted = threading.Event()

    def defer(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        interrupted.set()

    is_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if is_main else ()
    before = {number: signal.signal(number, defer) for number in numbers}
    try:
        yield interrupted
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
