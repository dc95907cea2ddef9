"""Standard error: messages, progress bars and epoch lines."""

import os
import sys
import time
from typing import Any, Self, TextIO

from imagerec.report.text import printable
from imagerec.runtime.monitor import Monitor

FAILED, WRONG_USAGE, GATE_MISSED, INTERRUPTED = 1, 2, 3, 130
QUIET_SECONDS = 0.5  # Work that is shorter shows no bar, and epochs that are shorter share a line.


def say(message: str, lines: bool = False) -> None:
    """Print to standard error. Only with `lines` do the message's line breaks stay such."""
    parts = message.split("\n") if lines else [message]
    emit("\n".join(map(printable, parts)), sys.stderr)


def emit(text: str, stream: TextIO | None = None) -> None:
    """Print a result. A reader that has gone, such as `head`, changes neither job nor status."""
    stream = stream or sys.stdout
    try:
        print(text, file=stream, flush=True)
    except BrokenPipeError:
        discard(stream)


def discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Console(Monitor):
    """On a terminal, a bar for long work; off one, plain lines."""

    def __init__(self, bars: bool = True) -> None:
        self._shows_bars = bars and sys.stderr.isatty()
        self._bar: Any = None
        self._task, self._status = "", ""
        self._task_started = self._last_line = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close_bar()

    def note(self, message: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        say(message)

    def progress(self, task: str, done: float, total: float) -> None:
        if not self._shows_bars:
            return
        if task != self._task:
            self._close_bar()
            self._task, self._task_started = task, time.monotonic()
        if self._bar is None and time.monotonic() - self._task_started > QUIET_SECONDS:
            from tqdm import tqdm

            tqdm.monitor_interval = 0  # Its thread would keep decoding workers from being forked.
            layout = "{desc} {percentage:3.0f}%|{bar}| {remaining} left{postfix}"
            self._bar = tqdm(
                desc=task, total=total, initial=done, leave=False, bar_format=layout, miniters=0
            )
        if self._bar is not None:
            self._bar.total = total
            self._bar.set_postfix_str(self._status, refresh=False)
            self._bar.update(done - self._bar.n)

    def epoch(self, record: dict[str, float]) -> None:
        self._status = f"epoch {record['epoch']}, loss {record['loss']:.3f}"
        if "val_accuracy" in record:
            self._status += f", validation accuracy {record['val_accuracy']:.1%}"
        elif "val_loss" in record:
            self._status += f", validation error {record['val_loss']:.3f}"
        if not self._shows_bars and time.monotonic() - self._last_line > QUIET_SECONDS:
            self._last_line = time.monotonic()
            say(self._status.capitalize())

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._status = None, ""
