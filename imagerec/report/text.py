"""Users' names as inert text, and scores as aligned tables."""

import csv
import re
import unicodedata
from collections.abc import Sequence
from types import SimpleNamespace
from typing import NamedTuple

from imagerec.errors import printable as printable


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # The first is the header.
    left: int = 1  # Columns of names, which are aligned to the left.


def csv_cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    text = printable(text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if is_formula and not re.fullmatch(r"[+-][\d.]+", text) else text


def csv_line(cells: Sequence[str]) -> str:
    # `writerow` returns what `write` returns, which here is the line itself.
    return str(csv.writer(SimpleNamespace(write=str), lineterminator="").writerow(cells))


def span(ends: tuple[float, float]) -> str:
    return f"{ends[0]:.1%} to {ends[1]:.1%}"


def table(rows: Sequence[Sequence[object]], left: int = 1) -> str:
    """Align the first `left` columns to the left and the others to the right."""
    cells = [[printable(str(cell)) for cell in row] for row in rows]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]

    def padded(place: int, cell: str) -> str:
        gap = " " * (widths[place] - _width(cell))
        return cell + gap if place < left else gap + cell

    return "\n".join("  ".join(padded(*one) for one in enumerate(row)).rstrip() for row in cells)


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(letter) in "WF" for letter in text)
    return len(text) + wide - sum(unicodedata.combining(letter) > 0 for letter in text)
