"""Labels from a table."""

import os
import re
from collections import Counter
from itertools import compress

from imagerec.data.sources.cells import Sheet, read_sheets
from imagerec.data.sources.columns import label_columns, path_column
from imagerec.data.sources.headers import file_score, table_of
from imagerec.data.sources.headers import heading as heading
from imagerec.data.sources.layout import choose
from imagerec.data.sources.left_out import Exclusions, dicom_files, explain_emptiness, note_archives
from imagerec.data.sources.listing import Listing, Source
from imagerec.data.sources.matching import IMAGE_NAME, FileFinder
from imagerec.data.sources.names import tags_of
from imagerec.data.sources.row_files import Files
from imagerec.data.sources.row_labels import row_labels
from imagerec.data.sources.split_columns import row_splits, split_columns
from imagerec.data.sources.split_names import split_in_path, split_names
from imagerec.data.sources.walk import Folder
from imagerec.errors import ImagerecError, counted, some_of
from imagerec.runtime.limits import MAX_UNREADABLE_SHARE


class TableSource(Source):
    """A few rows may match no file. They stay in the listing, and are reported as unreadable."""

    def __init__(self, tables: list[str], exclusions: Exclusions) -> None:
        self.request = request = exclusions.request
        self.root, self.files = request.data, Files(exclusions.top, request)
        if not self.files.images:
            raise ImagerecError(
                explain_emptiness(exclusions.top) or f"{self.root} holds no images."
            )
        sheets = [sheet for file in tables for sheet in self._sheets(file)]
        self.table = table = table_of(sheets, self.files.finder)

        self.path_title = path_column(table, self.files.finder, request)
        others = [title for title in table.columns if title != self.path_title]
        split_titles = split_columns(table, others, request)
        label_titles = label_columns(
            table, [one for one in others if one not in split_titles], request
        )
        names, self.has_tags = row_labels(table, label_titles, request)
        self._leave_out([some is None for some in names], "that have no label")
        labels = [some for some in names if some is not None]
        splits = [
            split or split_in_path(place.sheet.name + "/")
            for split, place in zip(
                row_splits(table, split_titles, request), table.places, strict=True
            )
        ]
        paths = self.files.of_rows(table, self.path_title, labels, splits)

        self._missing: dict[str, int] = {}  # The row of each path that leads to no file.
        self.splits: dict[str, Listing] = {}
        self._fill(self._rows_by_path(paths, labels, splits), labels, splits)
        self._note_unlisted(set(filter(None, paths)))
        note_archives([exclusions.top], request.note)
        exclusions.report()

    def listing(self, split: str) -> Listing:
        listing = self.splits[split]
        missing = [self._missing[path] for path in listing.paths if path in self._missing]
        if len(missing) > max(1, MAX_UNREADABLE_SHARE * len(listing.paths)):
            raise self._no_files(missing, len(listing.paths))
        return listing

    def _sheets(self, file: str) -> list[Sheet]:
        """Take a workbook's sheets that are named as splits, or else the one that fits best."""
        sheets = [sheet for sheet in read_sheets(file) if sheet.rows]
        if len(sheets) < 2:
            return sheets or [Sheet(file, {})]
        splits = split_names([sheet.name for sheet in sheets])
        start = os.path.dirname(os.path.abspath(file))

        def score(sheet: Sheet) -> float:
            return file_score(
                ((cell, start) for row in sheet.rows.values() for cell in row), self.files.finder
            )

        chosen = [one for one in sheets if one.name in splits] or [max(sheets, key=score)]
        names = some_of([sheet.name for sheet in chosen])
        self.request.note(f"Of the sheets of {file}, reading only {names}.")
        return chosen

    def _leave_out(self, is_dropped: list[bool], reason: str) -> None:
        if lines := [str(place.line) for place in compress(self.table.places, is_dropped)]:
            self.request.note(
                f"Leaving out the rows of {self.table.name} {reason}: line {some_of(lines)}."
            )
            self.table.keep([row for row, dropped in enumerate(is_dropped) if not dropped])
        if not self.table.places:
            raise ImagerecError(f"{self.table.name} has no labelled rows.")

    def _rows_by_path(
        self, paths: list[str | None], labels: list[list[str]], splits: list[str]
    ) -> dict[str, list[int]]:
        """Also complete `splits` by the folders of the files."""
        cells = self.table.columns[self.path_title]
        if not any(paths):
            raise self._no_files(list(range(len(paths))), len(paths))
        rows: dict[str, list[int]] = {}
        strays = self._strays(paths, labels)
        for row, path in enumerate(paths):
            if row in strays:
                continue
            if path:
                splits[row] = splits[row] or self.files.split_of(path, labels[row]) or "train"
            else:
                place = self.table.places[row]
                if not cells[row]:
                    raise ImagerecError(
                        f"Line {place.line} of {place.sheet.file} has a label but no path."
                    )
                name = cells[row].replace("\\", "/")
                inside = os.path.relpath(place.start, self.root)
                name = name if inside.startswith("..") else os.path.join(inside, name)
                path = os.path.join(self.root, os.path.normpath(name))
                self._missing[path] = row
                splits[row] = splits[row] or split_in_path(name) or "train"
            rows.setdefault(path, []).append(row)
        return rows

    def _strays(self, paths: list[str | None], labels: list[list[str]]) -> set[int]:
        """Find the rows about other things: totals, and files that are excluded or elsewhere."""
        cells, places = self.table.columns[self.path_title], self.table.places
        classes = {name for names in compress(labels, paths) for name in names}
        excluded = FileFinder(
            self.root, Folder(self.root).images() if self.request.layout.exclude else []
        )

        def is_stray(row: int) -> bool:
            cell, start = cells[row], places[row].start
            is_name = IMAGE_NAME.search(cell) or re.search(r"\d", cell)
            if (not labels[row] and not is_name) or (
                not is_name and classes.isdisjoint(labels[row])
            ):
                return True
            beside = os.path.abspath(os.path.join(start, cell))
            is_outside = not beside.startswith(os.path.join(os.path.abspath(self.root), ""))
            return (is_outside and os.path.isfile(beside)) or bool(excluded.find(cell, start).paths)

        strays = [row for row, path in enumerate(paths) if not path and is_stray(row)]
        if lines := [str(places[row].line) for row in strays]:
            rows = f"the rows of {self.table.name} that are not about images of {self.root}"
            self.request.note(f"Leaving out {rows}: line {some_of(lines)}.")
        return set(strays)

    def _fill(self, rows: dict[str, list[int]], labels: list[list[str]], splits: list[str]) -> None:
        for path in dicom_files(list(rows), self.request.note):
            del rows[path]
        columns = {heading(title): cells for title, cells in reversed(self.table.columns.items())}
        columns |= {"path": self.table.columns[self.path_title], "split": splits}
        merged = [[name for row in some for name in labels[row]] for some in rows.values()]
        tags = dict(
            zip(rows, tags_of(merged, self.request.known_classes, self.request), strict=True)
        )
        self._require_agreement(rows, tags, columns)
        for split in Counter(splits[some[0]] for some in rows.values()):
            firsts = {path: some[0] for path, some in rows.items() if splits[some[0]] == split}
            listing = Listing(self.root, split, list(firsts))
            listing.set_tags([tags[path] for path in firsts])
            listing.columns = {
                name: [cells[row] for row in firsts.values()] for name, cells in columns.items()
            } | {"label": listing.labels}
            if not self.has_tags:
                listing.tags = None
            if any(listing.labels) or split == "train":
                self.splits[split] = listing
            else:
                self.request.note(f"Leaving out the {split} split, in which no image has a tag.")

    def _require_agreement(
        self,
        rows: dict[str, list[int]],
        tags: dict[str, tuple[str, ...]],
        columns: dict[str, list[str]],
    ) -> None:
        facts = [columns[name] for name in ("split", "group") if name in columns]
        repeated = {path: some for path, some in rows.items() if len(some) > 1}
        on_facts = [
            path
            for path, some in repeated.items()
            if any(len({cells[row] for row in some}) > 1 for cells in facts)
        ]
        on_labels = [] if self.has_tags else [path for path in repeated if len(tags[path]) > 1]
        if conflicts := on_facts or on_labels:
            lines = {
                path: [str(self.table.places[row].line) for row in rows[path][:4]]
                for path in conflicts
            }
            named = [
                f"{columns['path'][rows[path][0]]} (lines {' and '.join(lines[path])})"
                for path in conflicts
            ]
            as_tags = {"If an image may have several tags": self.request.command(multi_label=True)}
            raise choose(
                f"Rows of {self.table.name} disagree on {some_of(named, 4)}. Keep one each.",
                {} if on_facts else as_tags,
            )

    def _note_unlisted(self, listed: set[str]) -> None:
        if unlisted := [path for path in self.files.images if path not in listed]:
            images = f"{counted(len(unlisted), 'image')} with no label in {self.table.name}"
            self.request.note(f"Leaving out {images}: {some_of(unlisted, 3)}.")

    def _no_files(self, rows: list[int], total: int) -> ImagerecError:
        cell, place = self.table.columns[self.path_title][rows[0]], self.table.places[rows[0]]
        listed = {path for listing in self.splits.values() for path in listing.paths}
        spare = next(
            (path for path in self.files.images if path not in listed), self.files.images[0]
        )
        return ImagerecError(
            f"{len(rows):,} of {counted(total, 'row')} name no image in {self.root}.",
            f"  The column '{self.path_title}', on {place}, has: {cell}",
            f"  A file in {self.root} is called: {os.path.relpath(spare, self.root)}",
            "Check the data folder, or name the column of file names with --path-column.",
        )
