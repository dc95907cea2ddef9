"""Each row's class or tags, from one column or from several one-hot columns."""

from collections import Counter
from itertools import compress
from typing import NamedTuple

from imagerec.data.sources.columns import is_flag, is_yes
from imagerec.data.sources.headers import TAGS_HEADING, Table, heading
from imagerec.data.sources.layout import Request
from imagerec.data.sources.names import means_no_label, missing_labels
from imagerec.data.sources.tags import as_list, tags_in_cells
from imagerec.errors import ImagerecError


class RowLabels(NamedTuple):
    names: list[list[str] | None]  # None for a row whose label is missing.
    are_tags: bool


def row_labels(table: Table, titles: list[str], request: Request) -> RowLabels:
    return (
        _one_hot(table, titles, request) if titles[1:] else _one_column(table, titles[0], request)
    )


def _one_column(table: Table, title: str, request: Request) -> RowLabels:
    counts = Counter(cells := table.columns[title])
    filled = counts.keys() - missing_labels(counts, request.known_classes)
    # A model that is known to have one class an image takes a `tags` column as labels.
    is_headed = heading(title) == TAGS_HEADING and not request.known_classes
    tags = tags_in_cells(filled, is_headed or request.layout.multi_label, request)
    if tags is not None:
        return RowLabels([tags.get(cell) for cell in cells], True)
    names = {cell: [cell] if (items := as_list(cell)) is None else items for cell in filled if cell}
    return RowLabels([names.get(cell) or None for cell in cells], False)


def _one_hot(table: Table, titles: list[str], request: Request) -> RowLabels:
    if stray := [
        title for title in titles if any(table.columns[title]) and not is_flag(table.columns[title])
    ]:
        raise ImagerecError(f"The column '{stray[0]}' of {table.name} must hold only 0 and 1.")
    flags = zip(*(map(is_yes, table.columns[title]) for title in titles), strict=True)
    rows = [list(compress(titles, row)) for row in flags]
    are_tags = request.layout.multi_label or any(row[1:] for row in rows)
    if not are_tags and not all(rows):
        command = request.command(multi_label=True)
        request.note(f"Reading a row of zeros as a missing label. If it means 'no tag': {command}")
    is_labelled = (not any(map(means_no_label, row)) and (row or are_tags) for row in rows)
    return RowLabels(
        [row if ok else None for row, ok in zip(rows, is_labelled, strict=True)], are_tags
    )
