"""Gives each row of a table its file, and each file the split that its folders name."""

import os
from collections import Counter
from functools import cached_property

from imagerec.data.sources.headers import Table
from imagerec.data.sources.layout import Request, choose
from imagerec.data.sources.masks import masks_among
from imagerec.data.sources.matching import FileFinder, Match
from imagerec.data.sources.split_folders import named_folders, split_subfolders
from imagerec.data.sources.split_names import split_in_path, strictest
from imagerec.data.sources.walk import Folder
from imagerec.errors import some_of

MAX_NAMESAKES = 20  # Each row may weigh so many files of one name.


class Files:
    """All images of the data folder."""

    def __init__(self, top: Folder, request: Request) -> None:
        self.top, self.request = top, request
        self.images = top.images()
        self.finder = FileFinder(top.path, self.images)

    def split_of(self, path: str, labels: list[str]) -> str:
        """A folder that is named after an image's label is its class, and no split."""
        marks = self._marks[path.rpartition(os.sep)[0]]
        names = {label.casefold() for label in labels} if marks else set()
        return strictest(split for name, split in marks.items() if name not in names)

    @cached_property
    def _marks(self) -> dict[str, dict[str, str]]:
        """For each folder, the names of the split folders that it lies in, with their splits."""
        named = {one: split for split, one in named_folders(self.top, self.request).items()}
        marks: dict[str, dict[str, str]] = {self.top.path.rstrip(os.sep): {}}
        for parent in self.top.walk():
            above, splits = marks[parent.path.rstrip(os.sep)], split_subfolders(parent) | named
            for one in parent.contents.folders:
                marks[one.path] = (
                    above | {one.name.casefold(): splits[one]} if one in splits else above
                )
        return marks

    def of_rows(
        self, table: Table, title: str, labels: list[list[str]], splits: list[str]
    ) -> list[str | None]:
        cells = list(
            zip(table.columns[title], (place.start for place in table.places), strict=True)
        )
        matches = [self.finder.find(*cell) for cell in cells]
        # Part of a name fits by chance too often, unless the whole table is written that way.
        loosely = sum(bool(one.paths) for one in matches) < min(len(cells), len(self.images)) / 2
        if loosely:
            matches = [self.finder.find(*cell, loosely) for cell in cells]
        sure = Counter(os.path.dirname(one.paths[0]) for one in matches if len(one.paths) == 1)
        usual = {folder for folder, count in sure.most_common(1) if count > 0.9 * sure.total()}
        for row, match in enumerate(matches):
            if len(match.paths) > 1:
                split = splits[row] or self._split_of_sheet(table, row)
                matches[row] = self._narrowed(match, cells[row][0], labels[row], split, usual)
            if len(paths := matches[row].paths) > 1:
                folders = [
                    os.path.relpath(os.path.dirname(path), self.top.path) for path in paths[:9]
                ]
                command = self.request.command
                raise choose(
                    f"'{cells[row][0]}' on {table.places[row]} could be {some_of(paths, 3)}."
                    " Give its whole path.",
                    {
                        f"Or leave out {one}": command(exclude=[one])
                        for one in folders
                        if one != "."
                    },
                )
        return _best_claims(matches)

    def _split_of_sheet(self, table: Table, row: int) -> str:
        """train.csv names files of the training split, and so does any table used to train."""
        name = os.path.splitext(os.path.basename(table.places[row].sheet.file))[0]
        return split_in_path(name + "/") or ("" if self.request.known_classes else "train")

    def _narrowed(
        self,
        match: Match,
        cell: str,
        labels: list[str],
        split: str,
        usual: set[str],
    ) -> Match:
        """Of files with one name, take that of the row's class or split, or of the usual folder."""
        paths = (labels and self.finder.in_folder(labels[0], cell)) or match.paths
        if len(paths) > MAX_NAMESAKES:
            return match
        for is_likely in (
            lambda path: self.split_of(path, labels) == split,
            lambda path: self.split_of(path, labels) in ("", split),
            lambda path: os.path.dirname(path) in usual,
            lambda path: path not in self._masks,
        ):
            if len(paths) > 1:
                paths = list(filter(is_likely, paths)) or paths
        return match._replace(paths=paths) if len(paths) == 1 else match

    @cached_property
    def _masks(self) -> set[str]:
        return masks_among([path for path in self.images if self.split_of(path, []) != "test"])


def _best_claims(matches: list[Match]) -> list[str | None]:
    """A row does not get a file that another row names more closely."""
    best: dict[str, float] = {}
    for paths, fit in matches:
        if paths:
            best[paths[0]] = max(fit, best.get(paths[0], 0))
    return [paths[0] if paths and fit == best[paths[0]] else None for paths, fit in matches]
