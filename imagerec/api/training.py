"""`train`: from a data folder to a checkpoint."""

import os
import signal
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from imagerec.api import DEFAULT_CHECKPOINT, PathLike, recipe
from imagerec.api.destination import Destination, refuse_inside
from imagerec.api.examples import Loader
from imagerec.api.fitting import Fit
from imagerec.api.inference import load
from imagerec.api.inputs import Features
from imagerec.api.monitor import Monitor
from imagerec.api.resuming import Unfinished, write_unfinished
from imagerec.config import POSITIVE, Settings, overlay, read_settings, read_value, refuse_unused
from imagerec.data.cache import Cache, default_folder
from imagerec.data.sources import open_source
from imagerec.errors import SettingsError, some_of
from imagerec.limits import CACHE_GB
from imagerec.machine import Team
from imagerec.models.catalogue import FAMILIES
from imagerec.models.pretrained import Pretrained
from imagerec.report.gates import Gates
from imagerec.report.metrics import Scores

SAVE_EVERY_SECONDS = 10.0


@dataclass(frozen=True)
class TrainResult:
    """If a gate was missed, `checkpoint` is the rejected model and `out` is as it was."""

    checkpoint: Path
    classes: list[str]
    images: int  # Training plus validation.
    unreadable: dict[str, str]  # Path to cause.
    validation: Scores | None
    restarts: int
    seconds: float
    missed_gates: list[str]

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
    min_accuracy: float | None = None,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
    **settings: Any,
) -> TrainResult:
    """Train a classifier on `data` and write it to `out`.

    `settings` are the fields of `Settings`, such as `lr=0.01`; they win over `config`.
    """
    started = time.monotonic()
    monitor, gates, destination = monitor or Monitor(), Gates(min_accuracy), Destination(Path(out))
    given = overlay(_configured(config), read_settings(settings))
    source = open_source(data, labels, monitor.note)
    refuse_inside(data, out, "--out")
    store = open_cache(data, cache, cache_dir, cache_limit, monitor)

    with destination.claimed(), store, Team(threads) as team:
        unfinished = _unfinished(destination, monitor) if resume else None
        given = unfinished.settings_for(given) if unfinished else given
        earlier = load(init) if init else None
        given = recipe.inherit(given, earlier) if earlier else given
        recipe.check_given(given)
        family = FAMILIES[given.get("model", Settings.model)]
        loader = Loader(source, given, family, earlier, monitor)
        # Refuse a network that cannot work before the long wait for the images.
        recipe.plan_network(recipe.resolve(given, loader.task, earlier), loader.task, earlier)
        if isinstance(family, Pretrained) and not earlier:
            family.tensors(given.get("weights"), monitor.note)
        if earlier and (dropped := sorted({*earlier.classifier.classes} - {*loader.classes})):
            monitor.note(f"Dropping the classes of {init} that {data} lacks: {some_of(dropped)}.")

        examples = loader.examples(store, threads, strict)
        if gates and not examples.validation:
            raise SettingsError("A gate needs validation images, and there are none.")
        fit = Fit(examples, given, Features(store, team, monitor), earlier)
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
        missed = gates.missed(scores) if scores else []
        path = destination.reject(checkpoint) if missed else destination.publish(checkpoint)
        destination.unfinished.unlink(missing_ok=True)

    return TrainResult(
        checkpoint=path,
        classes=examples.classes,
        images=len(examples.train) + len(examples.validation),
        unreadable=loader.unreadable,
        validation=scores,
        restarts=fit.trainer.attempt.restarts,
        seconds=time.monotonic() - started,
        missed_gates=missed,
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


def _configured(config: PathLike | Sequence[PathLike]) -> dict[str, Any]:
    if not config:
        return {}
    from imagerec.presets import read_configs

    return read_configs([config] if isinstance(config, str | os.PathLike) else config)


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
