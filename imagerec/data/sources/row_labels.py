"""Each row's class or tags, from one column or from several one-hot columns."""

from collections import Counter
from itertools import compress
from typing import NamedTuple

from imagerec.data.sources.columns import flag_in, is_flag
from imagerec.data.sources.headers import TAGS_HEADING, Table, heading
from imagerec.data.sources.layout import Request
from imagerec.data.sources.names import means_no_label, missing_labels
from imagerec.data.sources.tags import as_list, tags_in_cells
from imagerec.errors import ImagerecError


class RowLabels(NamedTuple):
    names: list[list[str] | None]  # None for a row whose label is missing.
    are_tags: bool


def row_labels(table: Table, titles: list[str], request: Request) -> RowLabels:
    if len(titles) > 1:
        return _one_hot(table, titles, request)
    return _one_column(table, titles[0], request)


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
    columns = [table.columns[title] for title in titles]
    for title, cells in zip(titles, columns, strict=True):
        if any(cells) and not is_flag(cells):
            raise ImagerecError(f"The column '{title}' of {table.name} must hold only 0 and 1.")
    rows: list[list[str] | None] = []
    for flags in zip(*(map(flag_in, cells) for cells in columns), strict=True):
        names = list(compress(titles, flags))
        rows.append(None if None in flags or any(map(means_no_label, names)) else names)
    if request.layout.multi_label or any(len(names) > 1 for names in rows if names):
        return RowLabels(rows, True)
    if [] in rows:
        command = request.command(multi_label=True)
        request.note(f"Reading a row of zeros as a missing label. If it means 'no tag': {command}")
    return RowLabels([names or None for names in rows], False)
