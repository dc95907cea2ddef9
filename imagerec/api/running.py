"""Drives a session to its end, so that it can be stopped at any time and resumed."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from imagerec.api.destination import Destination
from imagerec.api.monitor import Monitor
from imagerec.api.resuming import Unfinished, write_unfinished
from imagerec.api.session import Session
from imagerec.errors import ImagerecError

SAVE_EVERY_SECONDS = 10.0


class Runner:
    """`given` becomes the settings to use, which on resuming include the unfinished run's.

    `conditions` names options that are no settings, such as gates, and that resuming must repeat.
    """

    def __init__(
        self,
        destination: Destination,
        given: dict[str, Any],
        conditions: list[str],
        resume: bool,
        monitor: Monitor,
        started: float,
    ) -> None:
        self.destination, self.given, self.conditions = destination, given, conditions
        self.monitor, self.started = monitor, started
        self.unfinished = None
        if resume and destination.unfinished.exists():
            self.unfinished = Unfinished.read(destination.unfinished)
            self.given = self.unfinished.settings_for(given, conditions)
            self.started -= self.unfinished.seconds
        elif resume:
            absent = f"There is no {destination.unfinished} to resume"
            if destination.path.exists() and not given:  # Default settings would replace the model.
                raise ImagerecError(f"{absent}. To train afresh, leave out --resume.")
            monitor.note(f"{absent}, so the run starts afresh.")

    def run(self, session: Session) -> None:
        """Train to the end, saving the state now and then, and when asked to stop."""
        self._prepare(session)
        trainer, path, saved = session.trainer, self.destination.unfinished, time.monotonic()
        with _deferred_signals() as interrupted:
            for progress in trainer.run():
                session.report(progress)
                now, stopping = time.monotonic(), interrupted.is_set()
                if (stopping or now - saved > SAVE_EVERY_SECONDS) and trainer.is_finite:
                    facts = {"conditions": self.conditions, "seconds": now - self.started}
                    self.destination.write(path, partial(write_unfinished, session, facts))
                    saved = time.monotonic()
                    if stopping:
                        self.monitor.note(f"Saved {path}. Add --resume to continue.")
                        raise KeyboardInterrupt

    def _prepare(self, session: Session) -> None:
        if budget := session.settings.time:
            session.trainer.deadline = self.started + budget
            if (spent := time.monotonic() - self.started) > 0.9 * budget and not self.unfinished:
                raise ImagerecError(
                    f"Preparing the images took {spent:.1f} s, which leaves nothing of --time for"
                    " training. Allow more time, or run again now that they are cached."
                )
        if self.unfinished:
            self.unfinished.restore(session)
            self.monitor.note(f"Resuming at {session.trainer.attempt.fraction:.0%} of the run.")
        elif self.destination.unfinished.exists():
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
