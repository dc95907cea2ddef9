"""Gives each row of a table its file, and the split that the file's folders name."""

import os
import re
from collections import Counter
from collections.abc import Callable
from functools import cached_property

from imagerec.data.sources.layout import Request, choose
from imagerec.data.sources.masks import masks_among
from imagerec.data.sources.matching import IMAGE_NAME, FileFinder
from imagerec.data.sources.rows import Row
from imagerec.data.sources.split_folders import held_back_inside, named_folders, split_subfolders
from imagerec.data.sources.split_names import split_in_path, strictest
from imagerec.data.sources.walk import Folder
from imagerec.errors import ImagerecError, some_of

MAX_NAMESAKES = 20  # A row may choose among so many files of one name.


class Files:
    """All images of the data folder."""

    def __init__(self, top: Folder, request: Request) -> None:
        self.top, self.request = top, request
        self.images = top.images()
        self.finder = FileFinder(top.path, self.images)

    def assign(self, rows: list[Row]) -> None:
        """Set the path and the split of each row that names a file."""
        matches = [self.finder.find(row.cell, row.place.start) for row in rows]
        # Part of a name fits by chance too often, unless the whole table is written that way.
        if sum(bool(one.paths) for one in matches) < min(len(rows), len(self.images)) / 2:
            matches = [self.finder.find(row.cell, row.place.start, loosely=True) for row in rows]
        sure = Counter(one.paths[0].rpartition(os.sep)[0] for one in matches if len(one.paths) == 1)
        usual = {folder for folder, count in sure.most_common(1) if count > 0.9 * sure.total()}
        # A row does not get a file that another row names more closely.
        best_fits: dict[str, float] = {}
        for row, (paths, fit) in sorted(
            zip(rows, matches, strict=True), key=lambda pair: -pair[1].fit
        ):
            path = self._choose(row, paths, usual) if paths[1:2] else "".join(paths)
            if path and best_fits.setdefault(path, fit) == fit:
                row.path, row.split = path, row.split or self._split_of(path, row.names) or "train"

    def strays(self, rows: list[Row]) -> list[Row]:
        """Return the rows about other things: totals, and files that are excluded or elsewhere."""
        root = self.top.path
        classes = {name for row in rows if row.path for name in row.names}
        excluded = FileFinder(root, Folder(root).images() if self.request.layout.exclude else [])

        def is_stray(row: Row) -> bool:
            is_name = IMAGE_NAME.search(row.cell) or re.search(r"\d", row.cell)
            beside = os.path.join(row.place.start, row.cell)
            is_elsewhere = os.path.isfile(beside) and os.path.relpath(beside, root).startswith("..")
            is_excluded = bool(excluded.find(row.cell, row.place.start).paths)
            return is_elsewhere or is_excluded or not (is_name or classes.intersection(row.names))

        return [row for row in rows if not row.path and is_stray(row)]

    def assign_missing(self, row: Row) -> None:
        """Give a row without a file the path at which that should be."""
        if not row.cell:
            raise ImagerecError(f"There is a label but no path on {row.place}.")
        name, inside = row.cell.replace("\\", "/"), os.path.relpath(row.place.start, self.top.path)
        name = os.path.normpath(name if inside.startswith("..") else os.path.join(inside, name))
        row.path = os.path.join(self.top.path, name)
        row.split = row.split or split_in_path(name) or "train"

    def _choose(self, row: Row, namesakes: list[str], usual_folders: set[str]) -> str:
        """Take the file of the row's class, of its split or of the usual folder, and no mask."""
        paths = (row.names and self.finder.in_folder(row.names[0], row.cell)) or namesakes
        # train.csv names files of the training split, and so does any table used to train.
        split = row.split or split_in_path(os.path.basename(row.place.sheet.file) + "/")
        split = split or ("" if self.request.known_classes else "train")
        clues: list[Callable[[str], bool]] = [
            lambda path: self._split_of(path, row.names) == split,
            lambda path: self._split_of(path, row.names) in ("", split),
            lambda path: os.path.dirname(path) in usual_folders,
            lambda path: path not in self._masks,
        ]
        for is_likely in clues:
            if 1 < len(paths) <= MAX_NAMESAKES:
                paths = list(filter(is_likely, paths)) or paths
        if len(paths) == 1:
            return paths[0]
        folders = {os.path.relpath(os.path.dirname(path), self.top.path) for path in paths} - {"."}
        raise choose(
            f"'{row.cell}' on {row.place} could be {some_of(paths, 3)}. Give its whole path.",
            {f"Or leave out {one}": self.request.command(exclude=[one]) for one in sorted(folders)},
        )

    def _split_of(self, path: str, labels: list[str]) -> str:
        """A folder that is named after an image's label is its class, and no split."""
        if not (marks := self._marks[path.rpartition(os.sep)[0].rstrip(os.sep)]):
            return ""
        names = {label.casefold() for label in labels}
        return strictest(split for name, split in marks.items() if name not in names)

    @cached_property
    def _marks(self) -> dict[str, dict[str, str]]:
        """For each folder, the names of the split folders that it lies in, with their splits."""
        named = {one: split for split, one in named_folders(self.top, self.request).items()}
        marks: dict[str, dict[str, str]] = {self.top.path.rstrip(os.sep): {}}
        for parent in self.top.walk():
            above = marks[parent.path.rstrip(os.sep)]
            splits = split_subfolders(parent) | held_back_inside(parent, self.request) | named
            for one in parent.contents.folders:
                own = {one.name.casefold(): splits[one]} if one in splits else {}
                marks[one.path] = above | own
        return marks

    @cached_property
    def _masks(self) -> set[str]:
        return masks_among([path for path in self.images if self._split_of(path, []) != "test"])
