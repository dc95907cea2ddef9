"""Finds the header row of a sheet, and joins sheets into one table of named columns."""

import os
import re
from dataclasses import dataclass
from itertools import islice, takewhile
from typing import NamedTuple

from imagerec.data.sources.cells import Sheet
from imagerec.data.sources.matching import IMAGE_NAME, FileFinder
from imagerec.data.sources.walk import class_name
from imagerec.errors import ImagerecError, some_of

# Usual headings, the preferred first, in the form that `heading` gives them.
PATH_HEADINGS = (
    *("path", "filepath", "imagepath", "file", "filename"),
    *("image", "imagename", "imageid", "id"),
)
LABEL_HEADINGS = ("label", "class", "classname", "category", "labels", "classes", "target")
TAGS_HEADING = "tags"
MAX_TITLE_ROWS = 30
SAMPLE = 200  # So many rows show which column names the files.


def heading(text: str) -> str:
    return re.sub(r"[\W_]", "", class_name(text).casefold())


class Place(NamedTuple):
    """Where a row stands."""

    sheet: Sheet
    line: int
    start: str  # The absolute folder of the table, at which its paths start.

    def __str__(self) -> str:
        return f"line {self.line} of {self.sheet.file}"


@dataclass
class Table:
    """A column without a heading is named by its number, counted from 1."""

    name: str
    places: list[Place]
    columns: dict[str, list[str]]
    unnamed: set[str]

    def named(self, title: str) -> str | None:
        """Find a column by its heading in any spelling, or else by its number."""
        if title in self.columns:
            return title
        alike = (one for one in self.columns if heading(one) == heading(title) != "")
        numbered = {str(number): one for number, one in enumerate(self.columns, 1)}
        return next(alike, numbered.get(title))

    def keep(self, rows: list[int]) -> None:
        self.places = [self.places[row] for row in rows]
        self.columns = {
            title: [cells[row] for row in rows] for title, cells in self.columns.items()
        }


def spread(count: int) -> range:
    return range(0, count, max(1, count // SAMPLE))


def table_of(sheets: list[Sheet], finder: FileFinder) -> Table:
    table = Table(some_of(list(dict.fromkeys(sheet.file for sheet in sheets))), [], {}, set())
    for sheet in sheets:
        start = os.path.dirname(os.path.abspath(sheet.file))
        header, rows = _header_and_rows(sheet, start, finder)
        width = max(map(len, [header, *rows.values()]))
        before = len(table.places)
        table.places += [Place(sheet, line, start) for line in rows]
        for place in range(width):
            cells = [row[place] if place < len(row) else "" for row in rows.values()]
            title = header[place] if place < len(header) else ""
            if title and title not in header[:place]:
                table.columns.setdefault(title, [""] * before).extend(cells)
            elif any(cells):
                table.unnamed.add(title := f"column {place + 1}")
                table.columns.setdefault(title, [""] * before).extend(cells)
        for cells in table.columns.values():
            cells += [""] * (len(table.places) - len(cells))
    if not table.places:
        raise ImagerecError(f"{table.name} has no labelled rows.")
    return table


def _header_and_rows(
    sheet: Sheet, start: str, finder: FileFinder
) -> tuple[list[str], dict[int, list[str]]]:
    """Pass over titles above the header, and repeats of the header below it."""
    line = 0 if 0 in sheet.rows else _header_line(sheet, start, finder)
    if line is None:
        return [], {number: row for number, row in sheet.rows.items() if len(row) > 1}
    header = sheet.rows[line]
    rows = {number: row for number, row in sheet.rows.items() if number > line and row != header}
    if overlong := [str(number) for number, row in rows.items() if any(row[len(header) :])]:
        if all(len(row) == len(header) + 1 and row[0].isdigit() for row in rows.values()):
            return ["", *header], rows  # R writes no heading above its row numbers.
        raise ImagerecError(
            f"{sheet.file} has more cells than headings on line {some_of(overlong)}."
            " Put quotes around text that holds the delimiter."
        )
    return header, rows


def _header_line(sheet: Sheet, start: str, finder: FileFinder) -> int | None:
    """The header is above the first row that names a file."""
    rows = list(sheet.rows.values())
    sample = [rows[row] for row in spread(len(rows))]

    width = max(map(len, sample), default=0)
    scores = finder.scores(
        [[(row[n], start) for row in sample if n < len(row)] for n in range(width)]
    )
    paths = slice(best := scores.index(max(scores)) if scores else 0, best + 1)

    def is_above_data(item: tuple[int, list[str]]) -> bool:
        cell = "".join(item[1][paths])
        return not IMAGE_NAME.search(cell) and not finder.find(cell, start).paths

    above = dict(takewhile(is_above_data, islice(sheet.rows.items(), MAX_TITLE_ROWS)))
    usual = {*PATH_HEADINGS, *LABEL_HEADINGS, TAGS_HEADING}
    below = rows[len(above) : len(above) + SAMPLE]
    body = {cell for row in below for cell in row if cell and not cell.isdigit()}

    def likeness(line: int) -> tuple[int, bool, int, int]:
        """A header has usual headings, or at least words that do not recur below it."""
        cells = set(above[line]) - {""}
        is_wordy = body.isdisjoint(cells) and not re.search(r"\d", "".join(above[line][paths]))
        nearness = line if any(scores) else -line
        return len(usual.intersection(map(heading, cells))), is_wordy, len(cells), nearness

    line = max((line for line in above if len(above[line]) > 1), key=likeness, default=None)
    return line if line is not None and any(likeness(line)[:2]) else None
