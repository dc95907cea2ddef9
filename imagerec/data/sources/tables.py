"""Labels from a CSV file, as spreadsheets save it."""

import csv
import io
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from pathlib import Path

from imagerec.data.sources.listing import SPLIT_NAMES, Listing, Note, Source
from imagerec.data.sources.walk import class_name, images_under
from imagerec.errors import ImagerecError, counted, some_of

# Accepted headings, the preferred first, in the form that `heading` gives them.
_PATH_HEADINGS = [
    *("path", "filepath", "imagepath", "file", "filename"),
    *("image", "imagename", "imageid", "id"),
]
_LABEL_HEADINGS = ["label", "class", "classname", "category"]

Row = dict[str, str]


def heading(text: str) -> str:
    return re.sub(r"[\W_]", "", class_name(text).casefold())


class Spreadsheet(Source):
    """A row that matches no file stays in the listing, and is reported as unreadable."""

    def __init__(self, data: str, file: str, note: Note, known_classes: Collection[str]) -> None:
        self.root, self.file = data, file
        rows = _read_rows(file)
        if unlabelled := [str(line) for line, row in rows.items() if not row["label"]]:
            note(f"Leaving out the rows of {file} that have no label: line {some_of(unlabelled)}.")
        rows = {line: row for line, row in rows.items() if row["label"]}
        if not rows:
            raise ImagerecError(f"{file} has no labelled rows.")
        _unify_case(list(rows.values()), known_classes, note)

        images = list(images_under(data))
        self._index = _index(data, images)
        self.splits: dict[str, Listing] = {}
        first_lines: dict[str, int] = {}
        conflicts = []
        for line, row in rows.items():
            path = self._match(line, row["path"])
            row["split"] = self._split(line, row, path)
            earlier = first_lines.setdefault(path, line)
            if earlier == line:
                self._add(path, row)
            elif any(row.get(key) != rows[earlier].get(key) for key in ("label", "split", "group")):
                conflicts.append(f"{row['path']} (lines {earlier} and {line})")
        if conflicts:
            raise ImagerecError(f"Rows of {file} disagree on {some_of(conflicts)}. Keep one each.")
        if unlisted := [path for path in images if path not in first_lines]:
            count = counted(len(unlisted), "image")
            note(f"Leaving out {count} with no label in {file}: {some_of(unlisted, 3)}.")

    def listing(self, split: str) -> Listing:
        return self.splits[split]

    def _add(self, path: str, row: Row) -> None:
        listing = self.splits.setdefault(row["split"], Listing(self.root, row["split"]))
        listing.paths.append(path)
        listing.labels.append(row["label"])
        for name, value in row.items():
            listing.columns.setdefault(name, []).append(value)

    def _split(self, line: int, row: Row, path: str) -> str:
        """Without a split in the row, a file under test/ or val/ still belongs to that split."""
        top = path.removeprefix(self.root).lstrip(os.sep).partition(os.sep)[0]
        is_split = top.lower() in SPLIT_NAMES and top.casefold() != row["label"].casefold()
        name = row.get("split") or (top if is_split else "train")
        if name.lower() not in SPLIT_NAMES:
            raise ImagerecError(
                f"Line {line} of {self.file} has the split '{name}'. Use train, val or test."
            )
        return SPLIT_NAMES[name.lower()]

    def _match(self, line: int, typed: str) -> str:
        if not typed:
            raise ImagerecError(f"Line {line} of {self.file} has a label but no path.")
        name = posixpath.normpath(typed.replace("\\", "/"))
        beside_file = os.path.join(os.path.dirname(self.file), name)
        for spelling in (name, name.casefold(), os.path.abspath(beside_file)):
            if len(matches := self._index.get(spelling, [])) == 1:
                return matches[0]
            if matches:
                raise ImagerecError(
                    f"'{typed}' on line {line} of {self.file} could be {some_of(matches)}."
                    " Give its whole path."
                )
        return os.path.join(self.root, name)


def _index(root: str, images: list[str]) -> dict[str, list[str]]:
    """Map each way to name an image to the images that it fits. Exact paths win."""
    loose: dict[str, list[str]] = defaultdict(list)
    exact = {}
    absolute = os.path.abspath(root)
    for path in images:
        relative = class_name(path[len(root) :].replace(os.sep, "/").lstrip("/"))
        exact[relative] = exact[os.path.join(absolute, os.path.normpath(relative))] = [path]
        names = {relative.casefold(), posixpath.basename(relative).casefold()}
        for name in names | {posixpath.splitext(name)[0] for name in names}:
            loose[name].append(path)
    return loose | exact


def _read_rows(file: str) -> dict[int, Row]:
    """Return the filled rows by line number. The header row also tells the delimiter."""
    try:
        text = Path(file).read_text(encoding="utf-8-sig")
        for delimiter in ",;\t|":
            lines = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
            header = next(filter(None, map(_as_header, lines)), None)
            if header:
                rows = {}
                for cells in lines:
                    rows[lines.line_num] = [class_name(cell.strip("\0").strip()) for cell in cells]
                break
        else:
            raise ImagerecError(f"{file} needs a header row with the columns path and label.")
    except UnicodeDecodeError:
        raise ImagerecError(f"{file} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except (OSError, csv.Error) as error:
        raise ImagerecError(f"Cannot read {file}: {getattr(error, 'strerror', error)}.") from None

    if overlong := [str(line) for line, cells in rows.items() if any(cells[len(header) :])]:
        raise ImagerecError(
            f"{file} has more cells than headings on line {some_of(overlong)}."
            f" Put quotes around text that holds '{delimiter}'."
        )
    return {
        line: dict.fromkeys(header, "") | dict(zip(header, cells, strict=False))
        for line, cells in rows.items()
        if any(cells) and _as_header(cells) != header
    }


def _as_header(cells: list[str]) -> list[str] | None:
    names = [heading(cell) for cell in cells]
    for role, accepted in (("path", _PATH_HEADINGS), ("label", _LABEL_HEADINGS)):
        if (found := next((name for name in accepted if name in names), None)) is None:
            return None
        names[names.index(found)] = role
    return [name if name not in names[:place] else "" for place, name in enumerate(names)]


def _unify_case(rows: list[Row], known_classes: Collection[str], note: Note) -> None:
    """Give 'Cat' and 'cat' the model's or the commoner spelling. Single letters stay distinct."""
    usual = {name.casefold(): name for name in known_classes}
    for label, _ in Counter(row["label"] for row in rows).most_common():
        if len(label) > 1 and usual.setdefault(label.casefold(), label) != label:
            note(f"Reading the label '{label}' as '{usual[label.casefold()]}'.")
    for row in rows:
        if len(row["label"]) > 1:
            row["label"] = usual[row["label"].casefold()]
