"""Reads the labelled rows of a table, whatever its form."""

import os
from dataclasses import dataclass

from imagerec.data.sources.cells import Sheet, read_sheets
from imagerec.data.sources.columns import label_columns, path_column
from imagerec.data.sources.headers import Place, Table, table_of
from imagerec.data.sources.layout import Request
from imagerec.data.sources.matching import FileFinder
from imagerec.data.sources.row_labels import row_labels
from imagerec.data.sources.split_columns import row_splits, split_columns
from imagerec.data.sources.split_names import split_in_path, split_names
from imagerec.errors import ImagerecError, some_of


@dataclass
class Row:
    number: int  # Its place in the table's columns.
    place: Place
    cell: str  # What it says of the file.
    names: list[str]  # Its label, or its tags.
    split: str  # Empty until the table or the file's folder gives it.
    path: str = ""  # Empty until a file is found.


@dataclass
class Rows:
    table: Table
    path_title: str
    rows: list[Row]
    have_tags: bool


def read_rows(files: list[str], finder: FileFinder, request: Request) -> Rows:
    table = table_of([sheet for file in files for sheet in _sheets(file, finder, request)], finder)
    path_title = path_column(table, finder, request)
    others = [title for title in table.columns if title != path_title]
    split_titles = split_columns(table, others, request)
    others = [title for title in others if title not in split_titles]
    labels = row_labels(table, label_columns(table, others, request), request)

    unlabelled = [
        place for place, names in zip(table.places, labels.names, strict=True) if names is None
    ]
    if len(unlabelled) == len(table.places):
        raise ImagerecError(f"{table.name} has no labelled rows.")
    if unlabelled:
        request.note(
            f"Leaving out the rows of {table.name} that have no label: {lines(unlabelled)}."
        )
        table.keep([number for number, names in enumerate(labels.names) if names is not None])
    facts = zip(
        table.places,
        table.columns[path_title],
        (names for names in labels.names if names is not None),
        row_splits(table, split_titles, request),
        strict=True,
    )
    rows = [Row(number, *fact) for number, fact in enumerate(facts)]
    for row in rows:
        if row.place.sheet.name and not row.split:
            row.split = split_in_path(row.place.sheet.name + "/")
    return Rows(table, path_title, rows, labels.are_tags)


def lines(places: list[Place]) -> str:
    return f"line {some_of([str(place.line) for place in places])}"


def _sheets(file: str, finder: FileFinder, request: Request) -> list[Sheet]:
    """Take a workbook's sheets that are named as splits, or else the one that fits best."""
    sheets = [sheet for sheet in read_sheets(file) if sheet.rows]
    if len(sheets) < 2:
        return sheets or [Sheet(file, {})]
    start = os.path.dirname(os.path.abspath(file))
    cells = [{(cell, start) for row in sheet.rows.values() for cell in row} for sheet in sheets]
    scores, splits = finder.scores(cells), split_names([sheet.name for sheet in sheets])
    chosen = [one for one in sheets if one.name in splits] or [sheets[scores.index(max(scores))]]
    request.note(f"Of the sheets of {file}, reading {some_of([one.name for one in chosen])}.")
    return chosen
