"""Expected failures. Each message gives the cause, the file and the fix."""

import os
import re
import sys
from collections.abc import Iterable, Sequence

# Control characters, line separators, the marks that reorder text, and halves of surrogate pairs.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_RAW_BYTES = re.compile(r"[\udc80-\udcff]+")  # How Python holds a name that it could not decode.


class ImagerecError(Exception):
    """Bad input or a failed run.

    Each argument is one line of the message, so a line break in a file name cannot add a line.
    """

    def __str__(self) -> str:
        return "\n".join(printable(str(line)) for line in self.args)


class SettingsError(ImagerecError):
    """A setting is unknown, out of range or at odds with another."""


def printable(text: str) -> str:
    """Spell out whatever is not valid text, or could steer a terminal or break a line or column."""
    if text.isprintable():
        return text
    text = _RAW_BYTES.sub(lambda raw: _spelled_bytes(raw[0]), text)
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def _spelled_bytes(raw: str) -> str:
    return raw.encode(errors="surrogateescape").decode(errors="backslashreplace")


def command_line(words: Iterable[str | os.PathLike[str]]) -> str:
    """Join words into a command that the user can paste into this system's shell."""
    import shlex

    quote = _quoted_for_windows if sys.platform == "win32" else shlex.quote
    return printable(" ".join(quote(os.fspath(word)) for word in words))


def _quoted_for_windows(word: str) -> str:
    """cmd.exe knows only double quotes. Backslashes before a quote must be doubled."""
    if re.fullmatch(r"[\w./\\:+-]+", word):
        return word
    return '"' + re.sub(r'(\\+)(?="|$)', r"\1\1", word).replace('"', '""') + '"'


class WeightsUnavailable(ImagerecError):
    """A pretrained model's weights are not on this machine, and cannot be downloaded."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the closest known word, or else all of them."""
    import difflib

    known = list(known)
    close = difflib.get_close_matches(word.lower(), known, n=1)
    return f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(known)}."


def some_of(names: Sequence[str], limit: int = 8) -> str:
    """Join the first few names, and count the rest."""
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + rest


def counted(number: int, noun: str) -> str:
    """Return '1 image' or '2,000 images'."""
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun if number == 1 else plural}"
