"""Expected failures. Each message gives the cause, the file and the fix."""

from collections.abc import Iterable, Sequence


class ImagerecError(Exception):
    """Bad input or a failed run."""


class SettingsError(ImagerecError):
    """A setting is unknown, out of range or at odds with another."""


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
