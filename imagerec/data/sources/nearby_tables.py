"""Finds tables that lie beside the images, although the user has named none."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from imagerec.data.sources.arrangement import Arrangement, unwrapped
from imagerec.data.sources.cells import TABLE_SUFFIXES, read_sheets
from imagerec.data.sources.columns import path_column
from imagerec.data.sources.headers import LABEL_HEADINGS, Table, heading, table_of
from imagerec.data.sources.listing import SPLITS
from imagerec.data.sources.matching import FileFinder
from imagerec.data.sources.split_names import is_packaging, split_in_path, split_name
from imagerec.data.sources.walk import Folder
from imagerec.errors import ImagerecError

# Roboflow and Hugging Face put a table of one of these names in each split.
_OWN_TABLES = ("_classes.csv", "metadata.csv", "metadata.jsonl")
_NO_LABELS = re.compile(r"(?i)readme|licen[cs]e|citation|requirements|submission")
MAX_TABLES, MAX_TABLE_BYTES = 8, 1 << 25  # Of those that are tried.


def own_tables(arrangement: Arrangement) -> list[str]:
    """Return the tables that give the labels unasked, which they do if no folders are classes."""
    tables = []
    for folder in dict.fromkeys([arrangement.top, arrangement.root, *arrangement.splits.values()]):
        paths = (os.path.join(folder.path, name) for name in _OWN_TABLES)
        tables += list(filter(os.path.isfile, paths))[:1]
    if not tables:
        return []
    first = next(arrangement.splits[split] for split in SPLITS if split in arrangement.splits)
    folders, known = unwrapped(first, arrangement.request).filled, arrangement.request.known_classes
    return [] if len(folders) > 1 or any(one.name in known for one in folders) else tables


class NearbyTable(NamedTuple):
    table: Table
    paths: list[str]  # Each row's file, or ''.

    def agrees_with(self, folders: list[str]) -> bool:
        """Given each row's folder, does a column name it, or give the same classes?"""
        are_classes = not any(split_name(name) or is_packaging(name) for name in set(folders))
        for title, cells in self.table.columns.items():
            pairs = [pair for pair in zip(folders, cells, strict=True) if pair[0]]
            is_one_to_one = len(set(pairs)) == len(dict(pairs)) == len({cell for _, cell in pairs})
            is_named = sum(folder == cell for folder, cell in pairs) > len(pairs) / 2
            if (
                (is_named or is_one_to_one)
                if heading(title) in LABEL_HEADINGS
                else (is_named and are_classes)
            ):
                return True
        return False

    def differs_within(self, folders: list[str]) -> bool:
        """Given each row's folder, does a column of recurring values vary inside one?"""
        kinds = (
            len(set(zip(folders, cells, strict=True))) for cells in self.table.columns.values()
        )
        return any(len(set(folders)) < count <= 0.7 * len(folders) for count in kinds)


def nearby_tables(
    arrangement: Arrangement, parent: Folder, least_rows: float
) -> Iterator[NearbyTable]:
    """Yield the tables that could label the images in `parent`."""
    finder = None
    for file in _table_files(arrangement, parent):
        try:
            sheets = [sheet for sheet in read_sheets(file) if len(sheet.rows) >= least_rows]
            if not sheets:
                continue
            finder = finder or FileFinder(parent.path, parent.images())
            table = table_of(sheets[:1], finder)
            cells = table.columns[path_column(table, finder, arrangement.request)]
        except ImagerecError:  # Not every text file is a table.
            continue
        starts = (place.start for place in table.places)
        matches = (finder.find(*cell, loosely=True) for cell in zip(cells, starts, strict=True))
        yield NearbyTable(table, [_for_training(match.paths) for match in matches])


def _for_training(namesakes: list[str]) -> str:
    if len(namesakes) < 2:
        return "".join(namesakes)
    return min(namesakes[:4], key=lambda path: split_in_path(path) != "train")


def _table_files(arrangement: Arrangement, parent: Folder) -> list[str]:
    """Look above the images, among them, and in folders such as annotations/."""
    above = dict.fromkeys([arrangement.top, arrangement.root, parent])
    beside = [one for folder in above for one in folder.contents.folders if not one.holds_images]
    inside = parent.filled if len(parent.filled) == 1 else []
    files = [path for folder in [*above, *beside, *inside] for path in folder.contents.other_files]
    tables = filter(
        _may_hold_labels, sorted(files, key=lambda path: path.endswith((".txt", ".json")))
    )
    return list(islice(tables, MAX_TABLES))


def _may_hold_labels(path: str) -> bool:
    name = os.path.basename(path)
    if not name.lower().endswith(TABLE_SUFFIXES) or _NO_LABELS.search(name):
        return False
    is_held_back = split_in_path(name + "/") in ("validation", "test")
    return not is_held_back and os.path.isfile(path) and os.path.getsize(path) <= MAX_TABLE_BYTES
