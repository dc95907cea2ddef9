"""Drives a session to its end, so that it can be stopped at any time and resumed."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from imagerec.api.session import Session
from imagerec.checkpoint.format import Checkpoint
from imagerec.errors import ImagerecError, counted
from imagerec.outputs.run_files import RunFiles
from imagerec.runtime.monitor import Monitor
from imagerec.runtime.mpi import Ranks
from imagerec.settings.declarations import Settings
from imagerec.training.resume import Unfinished, write_unfinished

SAVE_EVERY_SECONDS = 10.0


class Runner:
    """Owns the run's files, which only the first rank touches.

    `conditions` names options that are no settings, such as gates, and that resuming must repeat.
    """

    def __init__(
        self, files: RunFiles, conditions: list[str], ranks: Ranks, monitor: Monitor
    ) -> None:
        self.destination, self.conditions = files, conditions
        self.ranks, self.monitor, self.started = ranks, monitor, time.monotonic()
        self.unfinished: Unfinished | None = None

    @contextmanager
    def opened(self, given: dict[str, Any], resume: bool) -> Iterator[dict[str, Any]]:
        """Claim the files. Give the settings to use, which on resuming include the earlier ones."""
        with self.destination.claimed() if self.ranks.is_first else nullcontext():
            if resume:
                self.unfinished = self.ranks.from_first(lambda: self._read_unfinished(given))
            if self.unfinished:
                given = self.unfinished.settings_for(given, self.conditions)
                self.started -= self.unfinished.seconds
            yield given

    @property
    def resumed(self) -> Settings | None:
        return self.unfinished.settings if self.unfinished else None

    def run(self, session: Session) -> None:
        """Train to the end, saving the state now and then, and when asked to stop."""
        self._prepare(session)
        trainer, saved = session.trainer, time.monotonic()
        with _deferred_signals() as interrupted:
            for progress in trainer.run():
                session.report(progress)
                reasons = interrupted.is_set(), time.monotonic() - saved > SAVE_EVERY_SECONDS
                stopping, is_due = map(any, zip(*self.ranks.gather(reasons), strict=True))
                if (stopping or is_due) and trainer.is_finite:
                    self.ranks.from_first(lambda: self._save(session))
                    saved = time.monotonic()
                    if stopping:
                        path = self.destination.unfinished
                        self.monitor.note(f"Saved {path}. Add --resume to continue.")
                        raise KeyboardInterrupt

    def finish(self, checkpoint: Checkpoint, is_accepted: bool = True) -> Path:
        write = self.destination.publish if is_accepted else self.destination.reject
        return self.ranks.from_first(lambda: write(checkpoint))

    def _read_unfinished(self, given: dict[str, Any]) -> Unfinished | None:
        destination = self.destination
        if destination.unfinished.exists():
            return Unfinished.read(destination.unfinished)
        absent = f"There is no {destination.unfinished} to resume"
        if destination.path.exists() and not given:  # Default settings would replace the model.
            raise ImagerecError(f"{absent}. To train afresh, leave out --resume.")
        self.monitor.note(f"{absent}, so the run starts afresh.")
        return None

    def _save(self, session: Session) -> None:
        facts = {"conditions": self.conditions, "seconds": time.monotonic() - self.started}
        write = partial(write_unfinished, session, facts)
        self.destination.write(self.destination.unfinished, write)

    def _prepare(self, session: Session) -> None:
        if budget := session.settings.time:
            session.trainer.deadline = self.started + budget
            if (spent := time.monotonic() - self.started) > 0.9 * budget and not self.unfinished:
                raise ImagerecError(
                    f"Preparing the images took {spent:.1f} s, which leaves nothing of --time for"
                    " training. Allow more time, or run again now that they are cached."
                )
        if (shards := session.trainer.shards.count) < self.ranks.count:
            self.monitor.note(
                f"A batch has {counted(shards, 'shard')}, so only {shards} of {self.ranks.count}"
                " ranks can train. To use all, raise --batch-size or lower --shard-size."
            )
        if self.unfinished:
            self.unfinished.restore(session)
            self.monitor.note(f"Resuming at {session.trainer.attempt.fraction:.0%} of the run.")
        elif self.ranks.is_first and self.destination.unfinished.exists():
            aside = self.destination.set_unfinished_aside()
            self.monitor.note(
                f"An unfinished run is now {aside}. To continue it instead, rename it to"
                f" {self.destination.unfinished.name} and pass --resume."
            )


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
