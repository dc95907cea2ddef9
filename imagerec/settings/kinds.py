"""The kinds of value that settings take, each with the function that checks and converts it."""

import math
import os
import re
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, NamedTuple

from imagerec.errors import SettingsError
from imagerec.runtime.limits import MAX_SIDE


class Kind(NamedTuple):
    """The values that a setting takes. `read` accepts typed text too, or raises ValueError."""

    metavar: str
    limits: str
    read: Callable[[Any], Any]


def _checked(value: Any, acceptable: bool) -> Any:
    if not acceptable:
        raise ValueError(value)
    return value


def _is_number(value: object, kind: type) -> bool:
    return isinstance(value, (kind, str)) and not isinstance(value, bool)


def whole(least: int, most: int = 2**31 - 1) -> Kind:
    def read(value: Any) -> Any:
        number = int(_checked(value, _is_number(value, Integral)))
        return _checked(number, least <= number <= most)

    return Kind("N", f"a whole number from {least} to {most:,}", read)


def real(limits: str, within: Callable[[float], bool]) -> Kind:
    def read(value: Any) -> Any:
        number = float(_checked(value, _is_number(value, Real)))
        return _checked(number, math.isfinite(number) and within(number))

    return Kind("X", f"a number {limits}", read)


def choice(*names: str) -> Kind:
    def read(value: Any) -> Any:
        name = str(value).lower().replace("gray", "grey")
        return _checked(name, name in names)

    return Kind("|".join(names), "one of " + ", ".join(names), read)


def _read_widths(value: Any) -> tuple[int, ...]:
    if isinstance(value, str):
        value = [] if value.strip().lower() in ("none", "0") else re.findall(r"[^,\s]+", value)
    listed = value if isinstance(value, list | tuple) else [value]
    return tuple(whole(1).read(width) for width in listed)


def _read_size(value: Any) -> tuple[int, ...]:
    listed = value if isinstance(value, list | tuple) else re.split("[xX×]", str(value))
    sides = [whole(1, MAX_SIDE).read(side) for side in _checked(listed, len(listed) in (1, 2))]
    return sides[0], sides[-1]


def _read_duration(value: Any) -> Any:
    text = str(value).replace(" ", "").lower()
    parts = re.fullmatch(r"(?:([\d.]+)h)?(?:([\d.]+)m(?:in)?)?(?:([\d.]+)s?)?", text)
    hours, minutes, seconds = map(float, _checked(parts, parts is not None).groups("0"))
    return POSITIVE.read(3600 * hours + 60 * minutes + seconds)


def _read_layers(value: Any) -> Any:
    return list(_checked(value, isinstance(value, list | tuple)))


POSITIVE = real("above 0", lambda x: x > 0)
NOT_NEGATIVE = real("of at least 0", lambda x: x >= 0)
FACTOR = real("above 0, up to a million", lambda x: 0 < x <= 1e6)
FRACTION = real("from 0 to below 1", lambda x: 0 <= x < 1)
PROPORTION = real("from 0 to 1", lambda x: 0 <= x <= 1)
SWITCH = Kind("", "true or false", lambda value: _checked(value, isinstance(value, bool)))
TEXT = Kind("TEXT", "text", lambda value: _checked(value, isinstance(value, str) and value != ""))
PATH = Kind(
    "PATH",
    "a path",
    lambda value: TEXT.read(os.fspath(value) if isinstance(value, os.PathLike) else value),
)
TEXTS = Kind(
    "TEXT",
    "text, or a list of texts",
    lambda value: tuple(map(TEXT.read, value if isinstance(value, list | tuple) else [value])),
)
WIDTHS = Kind("N,N", "layer widths such as 512,256, or none", _read_widths)
SIZE = Kind("N|WxH", f"a size such as 32 or 64x48, at most {MAX_SIDE} a side", _read_size)
DURATION = Kind("TIME", "a duration such as 90s, 2m or 1h30m", _read_duration)
LAYERS = Kind("", "a list of layer tables", _read_layers)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def read_value(name: str, kind: Kind, value: Any) -> Any:
    try:
        return kind.read(value)
    except ValueError, OverflowError:
        raise SettingsError(f"{flag(name)} must be {kind.limits}, not {value!r}.") from None
