"""Lets a run be stopped at any time, and continued to the same result."""

import signal
import threading
import time
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from imagerec.checkpoint.format import Checkpoint
from imagerec.checkpoint.unfinished import Unfinished
from imagerec.data.dataset import Dataset
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.errors import ImagerecError, counted, some_of
from imagerec.nn.parameters import fingerprint
from imagerec.outputs.run_files import RunFiles
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.settings.declarations import DECLARED
from imagerec.settings.kinds import flag
from imagerec.settings.values import Settings
from imagerec.training.fit import Driver
from imagerec.training.load import Examples
from imagerec.training.loop import Progress, Trainer
from imagerec.training.plan import Plan

SAVE_EVERY_SECONDS = 10.0


@dataclass(frozen=True)
class ResumableRun:
    """A run with files. `conditions` names the options, apart from settings, that it must keep."""

    files: RunFiles
    conditions: list[str]
    job: JobContext
    claim: ExitStack  # In the process that writes the files, it holds their lock.
    unfinished: Unfinished | None = None  # The state that it continues from, if any.

    @property
    def preprocessing(self) -> Preprocessing | None:
        return self.unfinished.preprocessing if self.unfinished else None

    def settings(self, given: Settings) -> Settings:
        """A resumed run keeps all its settings. The user may repeat them, but need not."""
        if not self.unfinished:
            return given
        if dropped := [
            flag(one) for one in self.unfinished.conditions if one not in self.conditions
        ]:
            raise self._refusal(f"it was started with {some_of(dropped)}", "Give that again")
        before = self.unfinished.settings
        changes = [
            f"{flag(name)} was {getattr(before, name)}, not {value}"
            for name, value in given.given_values().items()
            if value != getattr(before, name)
        ]
        if changes:
            raise self._refusal("; ".join(changes), "Give the same settings")
        return replace(before, inherited=frozenset(DECLARED))

    def held_out(self, examples: Examples) -> Array | None:
        """Mark the training images that the unfinished run held out, if there is such a run."""
        if not self.unfinished:
            return None
        hashes, _, splits = self.unfinished.images
        return np.isin(examples.train.hashes, hashes[splits == len(examples.learned_from)])

    def refuse_changes(self, plan: Plan, examples: Examples) -> None:
        if not (earlier := self.unfinished):
            return
        if changed := sorted(set(plan.head.classes) ^ set(earlier.classes)):
            raise self._refusal(f"the classes {some_of(changed)} came or went", "Restore the data")
        if _weights_of(plan.initial) != earlier.init:
            raise self._refusal("it started from other weights", "Give the same --init")
        if not np.array_equal(_identity(examples), earlier.images):
            changes = _changes(examples, earlier.images[0])
            raise self._refusal(f"the data changed ({changes})", "Restore it")

    def driver(self, plan: Plan, examples: Examples) -> Driver:
        return partial(self._drive, plan, examples)

    def finish(self, checkpoint: Checkpoint, is_accepted: bool = True) -> Path:
        write = self.files.publish if is_accepted else self.files.reject
        return self.job.once(lambda: write(checkpoint))

    def _drive(self, plan: Plan, examples: Examples, trainer: Trainer) -> Generator[Progress]:
        """Save the state now and then, and when asked to stop."""
        self._start(trainer)
        job, saved = self.job, time.monotonic()
        with _deferred_signals() as interrupted:
            for progress in trainer.run():
                yield progress
                is_due = time.monotonic() - saved > SAVE_EVERY_SECONDS
                is_stopping, is_due = job.anywhere(interrupted.is_set(), is_due)
                if (is_stopping or is_due) and trainer.is_finite:
                    job.once(lambda: self._save(plan, examples, trainer))
                    saved = time.monotonic()
                    if is_stopping:
                        job.monitor.note(
                            f"Saved {self.files.unfinished}. Add --resume to continue."
                        )
                        raise KeyboardInterrupt
        if job.is_first:
            self.claim.push(partial(self._save_if_stopped, plan, examples, trainer))

    def _save_if_stopped(
        self, plan: Plan, examples: Examples, trainer: Trainer, kind: object, *_: object
    ) -> None:
        """Calibration and gates follow the last step. A stop there must not lose the weights."""
        if kind is KeyboardInterrupt:
            self._save(plan, examples, trainer)
            self.job.monitor.note(f"Saved {self.files.unfinished}. Add --resume to continue.")

    def _start(self, trainer: Trainer) -> None:
        note, budget = self.job.monitor.note, trainer.settings.time
        if trainer.idle_ranks:
            note(trainer.idle_ranks)
        if self.unfinished:
            if self.unfinished.arrays["values"].shape == trainer.network.values.shape:
                trainer.restore(self.unfinished.attempt, self.unfinished.arrays)
                note(f"Resuming at {trainer.attempt.fraction:.0%} of the run.")
            else:
                note("An older release built this model another way, so the run starts over.")
        elif budget and self.job.seconds > 0.9 * budget:
            raise ImagerecError(
                f"Preparing the images took {self.job.seconds:.1f} s, which leaves nothing of"
                " --time for training. Allow more time, or run again now that they are cached."
            )
        elif self.job.once(self.files.unfinished.exists):
            aside = self.job.once(self.files.set_unfinished_aside)
            note(
                f"An unfinished run is now {aside}. To continue it instead, rename it to"
                f" {self.files.unfinished.name} and pass --resume."
            )

    def _save(self, plan: Plan, examples: Examples, trainer: Trainer) -> None:
        state = Unfinished(
            plan.settings,
            self.conditions,
            self.job.seconds,
            plan.head.classes,
            plan.preprocessing,
            _weights_of(plan.initial),
            _identity(examples),
            *trainer.snapshot(),
        )
        self.files.write(self.files.unfinished, state.write)

    def _refusal(self, reason: str, fix: str) -> ImagerecError:
        return ImagerecError(
            f"Cannot resume {self.files.unfinished}: {reason}."
            f" {fix}, or leave out --resume to start afresh."
        )


@contextmanager
def open_run(
    files: RunFiles, conditions: list[str], resume: bool, given: Settings, job: JobContext
) -> Iterator[ResumableRun]:
    """Claim the run's files and, with `resume`, read its state."""

    def read_state() -> Unfinished | None:
        if files.unfinished.exists():
            return Unfinished.read(files.unfinished)
        absent = f"There is no {files.unfinished} to resume"
        if files.path.exists() and not given.given:  # Default settings would replace the model.
            raise ImagerecError(f"{absent}. To train afresh, leave out --resume.")
        job.monitor.note(f"{absent}, so the run starts afresh.")
        return None

    job.require_same(lambda: (given.given_values(), files.path, resume, conditions), "options")
    with ExitStack() as claim:
        job.once(lambda: claim.enter_context(files.claimed()))
        unfinished = job.once(read_state) if resume else None
        job.started -= unfinished.seconds if unfinished else 0
        yield ResumableRun(files, conditions, job, claim, unfinished)


def _weights_of(initial: Checkpoint | None) -> str:
    return fingerprint(initial.model.network.parameters if initial else [])


def _datasets(examples: Examples) -> list[Dataset]:
    return [*examples.learned_from, examples.validation]


def _identity(examples: Examples) -> Array:
    """Return a column for each image: its hash, its label, and the number of its split."""
    columns = [
        np.stack([images.hashes, images.label_keys, np.full(len(images), split, "u8")])
        for split, images in enumerate(_datasets(examples))
    ]
    return np.concatenate(columns, axis=1)


def _changes(examples: Examples, before: Array) -> str:
    now = np.concatenate([images.hashes for images in _datasets(examples)])
    paths = np.concatenate([images.paths for images in _datasets(examples)])
    added, gone = list(paths[~np.isin(now, before)]), int((~np.isin(before, now)).sum())
    changes = [f"{some_of(added, 3)} new or changed"] if added else []
    changes += [f"{counted(gone, 'image')} gone"] if gone else []
    return "; ".join(changes) or "labels, copies or the split differ"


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
