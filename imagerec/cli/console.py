"""Standard output and error: results, messages, progress bars and epoch lines."""

import errno
import os
import sys
import time
from typing import Any, Self, TextIO

from imagerec.errors import ImagerecError, printable
from imagerec.runtime.monitor import Monitor

FAILED, WRONG_USAGE, GATE_MISSED, INTERRUPTED = 1, 2, 3, 130
QUIET_SECONDS = 0.5  # Work that is shorter shows no bar, and epochs that are shorter share a line.


def say(*lines: str) -> None:
    """Print to standard error. A line break within one of the lines is spelled out."""
    emit("\n".join(map(printable, lines)), sys.stderr)


def emit(text: str, stream: TextIO | None = None, end: str = "\n", flush: bool = True) -> bool:
    """Print a result. If the reader, such as `head`, has just gone, return False.

    The stream then discards all further output, so the job and its status need not change.
    """
    stream = stream or sys.stdout
    try:
        print(text, end=end, file=stream, flush=flush)
    except OSError as error:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        # Windows reports a closed pipe as an invalid argument.
        if error.errno not in (errno.EPIPE, errno.EINVAL):
            raise ImagerecError(f"Cannot write to {stream.name}: {error.strerror}.") from None
        return False
    return True


def open_closed_streams() -> None:
    """After `>&-`, Python has no such stream, and the next file opened would take its number."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            nowhere = open(os.devnull, mode, errors="replace")  # noqa: SIM115
            os.set_inheritable(nowhere.fileno(), True)
            setattr(sys, name, nowhere)


class Console(Monitor):
    """On a terminal, a bar for long work; off one, plain lines."""

    def __init__(self, bars: bool = True) -> None:
        self._shows_bars = bars and sys.stderr.isatty()
        self._bar: Any = None
        self._task, self._status = "", ""
        self._task_started = time.monotonic()
        self._last_line: float | None = None  # The last epoch line, or else the start of training.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._close_bar()

    def note(self, message: str) -> None:
        if self._bar is not None:
            self._bar.clear()
        say(message)

    inform = note

    def progress(self, task: str, done: float, total: float) -> None:
        if task == "Training" and self._last_line is None:
            self._last_line = time.monotonic()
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
        if self._shows_bars or self._last_line is None:
            return
        if time.monotonic() - self._last_line > QUIET_SECONDS:
            self._last_line = time.monotonic()
            say(self._status.capitalize())

    def _close_bar(self) -> None:
        if self._bar is not None:
            self._bar.close()
        self._bar, self._status = None, ""
