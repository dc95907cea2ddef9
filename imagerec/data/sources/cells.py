"""Reads the cells of a table: CSV and its relatives, JSON Lines, JSON or a workbook."""

import csv
import io
import json
import re
from collections import Counter
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

from imagerec.data.sources.names import tidy
from imagerec.errors import ImagerecError
from imagerec.runtime.files import read_bytes

TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", ".json", ".xlsx", ".xls", ".ods")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
# Unicode, and the commonest code pages in which Excel saves "CSV".
_ENCODINGS = (
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp932", "cp949", "gb18030"),
)
_DELIMITERS = "\t,;|"
_REMARK = r"(?:#|//|```).*"  # A line that people add to JSON Lines.


class Sheet(NamedTuple):
    file: str
    rows: dict[int, list[str]]  # The rows that are not empty, by the line on which they start.
    name: str = ""  # In a workbook.


def read_sheets(file: str) -> list[Sheet]:
    try:
        content = read_bytes(file)
    except OSError as error:
        raise ImagerecError(f"Cannot read {file}: {error.strerror}.") from None
    if content.startswith(_WORKBOOK_SIGNATURES):
        return _workbook(file, content)
    text = _decode(content).replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    is_json = re.match(rf'(?:{_REMARK}\n|\s)*(\[\s*)?\{{\s*"', text)
    return [Sheet(file, _tidied(_json_rows(file, text) if is_json else _text_rows(file, text)))]


def _decode(content: bytes) -> str:
    import chardet

    found = chardet.detect(content, max_bytes=len(content) + 1, include_encodings=_ENCODINGS)
    return content.decode(found["encoding"] or "utf-8", "replace")


def _tidied(rows: dict[int, list[str]]) -> dict[int, list[str]]:
    tidy_once = cache(tidy)
    cleaned = ((line, list(map(tidy_once, cells))) for line, cells in rows.items())
    return {line: cells for line, cells in cleaned if any(cells)}


def _text_rows(file: str, text: str) -> dict[int, list[str]]:
    # The added line shows a quote that the last row leaves open.
    lines = [*io.StringIO(text), "\n"]
    first = list(islice(filter(str.strip, lines), 100))
    delimiter = max(_DELIMITERS, key=lambda delimiter: _regularity(first, delimiter))
    if _regularity(first, delimiter)[0] <= len(first) / 2 and _is_spaced_list(first):
        return {number: _split_at_space(line) for number, line in enumerate(lines, 1)}
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows, start = {}, 1
    try:
        for cells in reader:
            if reader.line_num > start:
                _require_closed_quotes(lines[start - 1 : reader.line_num], delimiter)
            rows[start], start = cells, reader.line_num + 1
    except csv.Error as error:
        if reader.line_num == start:
            raise ImagerecError(f"Cannot read line {start} of {file}: {error}.") from None
        raise ImagerecError(
            f"A quote on line {start} of {file} is not closed. Close it, or remove it."
        ) from None
    return rows


def _regularity(lines: list[str], delimiter: str) -> tuple[int, int, int]:
    """Count the lines that the delimiter splits, and those of the usual width; then earliness."""
    bare = [re.sub(r'"[^"]*"', "", line) for line in lines]
    widths = Counter(line.count(delimiter) for line in bare if delimiter in line)
    place = next((line.find(delimiter) for line in bare if delimiter in line), 0)
    return widths.total(), max(widths.values(), default=0), -place


def _require_closed_quotes(lines: list[str], delimiter: str) -> None:
    """A cell may span lines, but one that takes in the rows below it has lost its end."""
    list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    row = re.compile(rf"\w\.[A-Za-z]{{3,4}}{re.escape(delimiter)}")
    if all(map(row.search, lines)):
        raise csv.Error


def _is_spaced_list(lines: list[str]) -> bool:
    return sum(len(line.split()) > 1 for line in lines) > len(lines) / 2


def _split_at_space(line: str) -> list[str]:
    """A name may hold spaces, so its suffix shows where it ends."""
    match = re.match(r"(.+?\.[A-Za-z]{3,4})\s+(.*)", line)
    return list(match.groups()) if match else line.split(maxsplit=1)


def _json_rows(file: str, text: str) -> dict[int, list[str]]:
    """The keys make a header row, numbered 0. The objects of an array are numbered from 1."""
    text = re.sub(f"(?m)^{_REMARK}", "", text)
    decoder, filled = json.JSONDecoder(), re.compile(r"[^\s,]")
    objects: dict[int, Any] = {}
    line, start, end = 1, 0, 0
    while found := filled.search(text, end):
        line, start = line + text.count("\n", start, found.start()), found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            problem = f"Line {error.lineno} of {file} is not JSON"
            raise ImagerecError(f"{problem}: {error.msg}.") from None
        number = max(line, next(reversed(objects), 0) + 1)  # Several objects may share a line.
        objects |= enumerate(value if isinstance(value, list) else [value], number)
    if stray := [line for line, value in objects.items() if not isinstance(value, dict)]:
        raise ImagerecError(f"Line {stray[0]} of {file} is not an object with a path and a label.")
    keys = list(dict.fromkeys(key for value in objects.values() for key in value))
    rows = {line: [_as_text(value.get(key)) for key in keys] for line, value in objects.items()}
    return {0: keys} | rows


def _workbook(file: str, content: bytes) -> list[Sheet]:
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        values: dict[str, list[Any]] = {
            sheet.name: book.get_sheet_by_name(sheet.name, load_merged_cells=False).to_python(
                skip_empty_area=False, preserve_errors=True
            )
            for sheet in book.sheets_metadata
            if sheet.visible == SheetVisibleEnum.Visible
        }
    except CalamineError as error:
        raise ImagerecError(f"Cannot read {file} as a workbook: {error}. Save it as CSV.") from None
    return [
        Sheet(file, _tidied({n: list(map(_as_text, row)) for n, row in enumerate(rows, 1)}), name)
        for name, rows in values.items()
    ]


def _as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    # An error cell of a workbook holds its text, such as #N/A, as its value.
    return "" if value is None else str(getattr(value, "value", value))
