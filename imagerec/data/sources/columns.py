"""Tells, by their cells, which columns hold the paths and the labels."""

import re
from collections import Counter
from functools import lru_cache

from imagerec.data.sources.headers import (
    LABEL_HEADINGS,
    PATH_HEADINGS,
    TAGS_HEADING,
    Table,
    heading,
    spread,
)
from imagerec.data.sources.layout import Request, choose, option
from imagerec.data.sources.matching import IMAGE_NAME, FileFinder
from imagerec.data.sources.names import quoted
from imagerec.errors import ImagerecError, suggestion

_FLAGS = {
    **dict.fromkeys(("true", "yes", "y", "x"), True),
    **dict.fromkeys(("false", "no", "n", ""), False),
}


@lru_cache(maxsize=256)
def flag_in(cell: str) -> bool | None:
    """Read a cell as yes or no; None if it is neither."""
    try:
        return {1.0: True, 0.0: False, -1.0: False}.get(float(cell.replace(",", ".")))
    except ValueError:
        return _FLAGS.get(cell.lower())


def is_flag(cells: list[str]) -> bool:
    """Do the cells say yes or no? A row of totals or an error cell does not count against it."""
    counts = Counter(filter(None, cells))
    odd = sum(count for cell, count in counts.items() if flag_in(cell) is None)
    few = min(2 + len(cells) / 100, len(cells) / 4)
    numbers = {cell for cell in set(cells[:-1]) if re.fullmatch(r"-?\d+", cell)}
    is_scale = {"0", "-1"} <= numbers or any(flag_in(cell) is None for cell in numbers)
    return odd <= few and odd < counts.total() and not is_scale


def given_columns(table: Table, field: str, request: Request) -> list[str]:
    """Return the columns that an option names. Commas separate several."""
    if not (typed := getattr(request.layout, field)):
        return []
    titles = [typed] if typed in table.columns else typed.split(",")
    if unknown := [title for title in titles if not table.named(title.strip())]:
        if request.layout.insists_on(field):
            hint = suggestion(unknown[0], table.columns)
            raise ImagerecError(
                f"{option(field)}: {table.name} has no column '{unknown[0]}'. {hint}"
            )
        return []
    return [column for title in titles if (column := table.named(title.strip()))]


def _headed(titles: list[str], headings: tuple[str, ...]) -> str | None:
    return next((title for one in headings for title in titles if heading(title) == one), None)


def which_column(table: Table, field: str, readings: list[str], request: Request) -> ImagerecError:
    role = field.removesuffix("_column")
    return choose(
        f"Cannot tell the {role} column of {table.name}. It could be {quoted(readings)}.",
        {f"To use {title}": request.command(**{field: title}) for title in readings},
    )


def path_column(table: Table, finder: FileFinder, request: Request) -> str:
    """Choose the column whose cells name the files best. Headings settle close calls."""
    if given := given_columns(table, "path_column", request):
        return given[0]
    titles = [title for title in table.columns if heading(title) not in LABEL_HEADINGS]
    samples = {
        title: [
            (table.columns[title][row], table.places[row].start)
            for row in spread(len(table.places))
        ]
        for title in titles or table.columns
    }
    scores = dict(zip(samples, finder.scores(list(samples.values())), strict=True))
    for title, sample in samples.items():
        is_index = title in table.unnamed or heading(title) in ("unnamed0", "index")
        if is_index and all(cell.isdigit() for cell, _ in sample):
            scores[title] /= 100  # Row numbers fit numbered files only by chance.
    close = [title for title in scores if scores[title] >= 0.8 * max(scores.values())]
    if not any(scores.values()):
        close = [one for one in close if IMAGE_NAME.search(samples[one][0][0])] or close
        return _headed(close, PATH_HEADINGS) or close[0]
    files = {
        title: [finder.find(*cell, loosely=True).paths[:1] for cell in samples[title]]
        for title in close
    }
    if all(files[title] == files[close[0]] for title in close):
        return close[0]
    # Row numbers are often headed 'id', so that heading settles nothing.
    if headed := _headed(close, tuple(one for one in PATH_HEADINGS if one != "id")):
        return headed
    raise which_column(table, "path_column", close, request)


def label_columns(table: Table, titles: list[str], request: Request) -> list[str]:
    """Return the column of labels, or several columns that are one-hot."""
    if given := given_columns(table, "label_column", request):
        return given
    usual = (*LABEL_HEADINGS, TAGS_HEADING)
    filled = [title for title in titles if any(table.columns[title])]
    if title := _headed(filled, (TAGS_HEADING, *usual) if request.layout.multi_label else usual):
        return [title]
    filled = [title for title in filled if heading(title) != "group"]
    if not request.known_classes:  # What holds for every image is nothing to learn.
        filled = [one for one in filled if not all(map(flag_in, table.columns[one]))] or filled
    flags = [title for title in filled if is_flag(table.columns[title])]
    flags = flags if len(flags) > 1 else []
    likely = [one for one in filled if one not in flags and _could_be_labels(table.columns[one])]
    if flags and (not likely or _is_one_hot(table, flags)):
        return flags
    known = [one for one in likely if not set(table.columns[one]).isdisjoint(request.known_classes)]
    hinted = [
        one
        for one in likely or filled
        if re.search("label|class|categor|choice|tag$", heading(one))
    ]
    readings = _distinct_readings(table, known or hinted or likely or filled)
    if flags and not (known or hinted):
        readings.insert(0, ",".join(flags))
    if not readings:
        raise ImagerecError(f"{table.name} has no column of labels beside its paths.")
    is_unique = not (flags or likely) and len(set(table.columns[readings[0]])) > 20
    if len(readings) > 1 or (is_unique and not request.known_classes):
        raise which_column(table, "label_column", readings, request)
    return readings


def _could_be_labels(cells: list[str]) -> bool:
    """Labels recur, unlike names and measurements, and most rows have one."""
    counts = Counter(filter(None, cells))
    is_measured = all(re.match(r"\d{4}-\d\d-\d\d|\d+\.\d{3}", cell) for cell in counts)
    is_filled = counts.total() > len(cells) / 4
    return 2 <= len(counts) <= 0.7 * counts.total() and is_filled and not is_measured


def _is_one_hot(table: Table, flags: list[str]) -> bool:
    rows = zip(*(table.columns[title] for title in flags), strict=True)
    read = (list(map(flag_in, row)) for row in set(rows))
    return all(row.count(True) == 1 for row in read if None not in row)


def _distinct_readings(table: Table, titles: list[str]) -> list[str]:
    """Of columns that group the rows alike, such as class_id and class_name, keep the words."""
    readings: dict[tuple[int, ...], str] = {}
    for title in sorted(titles, key=lambda title: table.columns[title][0].isdigit()):
        numbers: dict[str, int] = {}
        grouping = tuple(numbers.setdefault(cell, len(numbers)) for cell in table.columns[title])
        readings.setdefault(grouping, title)
    return list(readings.values())
