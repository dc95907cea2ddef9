"""Refuses flat folders that are no classes, with the command that finds their labels."""

import os
from collections import Counter

from imagerec.data.sources.arrangement import Arrangement
from imagerec.data.sources.cells import TABLE_SUFFIXES, read_sheets
from imagerec.data.sources.columns import path_column
from imagerec.data.sources.file_names import likely_patterns
from imagerec.data.sources.headers import LABEL_HEADINGS, Table, heading, table_of
from imagerec.data.sources.layout import choose
from imagerec.data.sources.left_out import dicom_files, explain_emptiness
from imagerec.data.sources.listing import LAYOUT
from imagerec.data.sources.matching import FileFinder
from imagerec.data.sources.names import quoted
from imagerec.data.sources.split_names import is_packaging, split_in_path, split_name
from imagerec.data.sources.walk import Folder
from imagerec.errors import ImagerecError, some_of

MAX_TABLES, MAX_TABLE_BYTES = 8, 1 << 25  # Of those that are read without being asked for.


def refuse_flat_folders(arrangement: Arrangement, parent: Folder, classes: list[Folder]) -> None:
    """Check that the `classes` in `parent`, the training folder, are what is to be learned."""
    request = arrangement.request
    if not classes or (len(classes) == 1 and not request.known_classes):
        _refuse_without_classes(arrangement, parent, classes)
    elif (
        not request.known_classes
        and "train" not in arrangement.named
        and all(one.is_flat for one in classes)
    ):
        _refuse_beside_table(arrangement, parent, classes)


def _refuse_without_classes(
    arrangement: Arrangement, parent: Folder, classes: list[Folder]
) -> None:
    request, images = arrangement.request, parent.images()
    dicom_files(images, lambda _: None)
    if not classes and not parent.contents.images:
        problem = "holds no class folders" if images else "holds no images"
        cause = explain_emptiness(parent)
        raise ImagerecError(cause) if cause else ImagerecError(f"{parent.path} {problem}.", *LAYOUT)
    finder = FileFinder(parent.path, images)
    commands = {
        f"To take the labels from {file}": request.command(labels=file)
        for file, table in _tables(arrangement, parent, finder).items()
        if len(set(_files_of_rows(table, finder, arrangement)) - {""}) >= len(images) / 2
    }
    for pattern, labels in ({} if commands else likely_patterns(images)).items():
        reading = f"To learn {quoted(labels, 4)} from the file names"
        commands[reading] = request.command(label_pattern=pattern)
    problem = f"{parent.path} has images, but no class folders."
    if commands:
        raise choose(f"{parent.path} has only one class folder." if classes else problem, commands)
    if not classes:
        raise ImagerecError(problem, *LAYOUT)
    if cause := explain_emptiness(parent):
        raise ImagerecError(f"{parent.path} has only one class folder. {cause}")


def _refuse_beside_table(arrangement: Arrangement, parent: Folder, classes: list[Folder]) -> None:
    """A table that gives the images of one folder different labels shows that it is no class."""
    if not _table_files(arrangement, parent):
        return
    request = arrangement.request
    folder_of = {path: folder for folder in classes for path in folder.images()}
    finder, sizes = FileFinder(parent.path, list(folder_of)), Counter(folder_of.values())
    are_heaps = any(is_packaging(one.name) or split_name(one.name) for one in classes)
    are_heaps |= all("images" in one.name.lower() for one in classes)
    for file, table in _tables(arrangement, parent, finder).items():
        paths = _files_of_rows(table, finder, arrangement)
        counts = Counter(folder_of[path] for path in set(paths) - {""})
        covered = [one for one in classes if counts[one] >= sizes[one] / 2]
        folders = [folder_of[path].name if path else "" for path in paths]
        if not covered or _agrees_with(table, folders) or not _tells_apart(table, folders):
            continue
        command = request.command(labels=file)
        if are_heaps or len(covered) == 1:
            raise choose(
                f"{file} labels the images in {some_of([one.name for one in covered], 4)},"
                f" so the folders of {parent.path} may not be classes.",
                {
                    "To take the labels from it": command,
                    "To read the folders as classes": request.command(
                        train_folder=arrangement.name_of(parent)
                    ),
                },
            )
        request.note(f"Reading the folders as classes. For the labels in {file}: {command}")


def _table_files(arrangement: Arrangement, parent: Folder) -> list[str]:
    """Look beside the images, and in folders such as annotations/."""
    above = dict.fromkeys([arrangement.top, arrangement.root, parent])
    beside = [
        one for folder in above for one in folder.contents.folders if one not in folder.filled
    ]
    inside = parent.filled if len(parent.filled) == 1 else []
    files = (
        path for folder in [*above, *beside, *inside] for path in folder.contents.other_files[:50]
    )
    tables = [
        path for path in files if path.lower().endswith(TABLE_SUFFIXES) and os.path.isfile(path)
    ]
    tables = [path for path in tables if "submission" not in path.lower().rpartition(os.sep)[2]]
    tables.sort(
        key=lambda path: (
            split_in_path(os.path.basename(path) + "/") != "train",
            path.endswith((".txt", ".json")),
        )
    )
    return [path for path in tables if os.path.getsize(path) <= MAX_TABLE_BYTES][:MAX_TABLES]


def _tables(arrangement: Arrangement, parent: Folder, finder: FileFinder) -> dict[str, Table]:
    tables = {}
    for file in _table_files(arrangement, parent):
        try:
            table = table_of(read_sheets(file)[:1], finder)
        except ImagerecError:  # Not every text file is a table.
            continue
        is_held_back = split_in_path(os.path.basename(file) + "/") in ("validation", "test")
        if len(table.columns) > 1 and not is_held_back:
            tables[file] = table
    return tables


def _files_of_rows(table: Table, finder: FileFinder, arrangement: Arrangement) -> list[str]:
    """Return each row's file, or ''. Of files with one name, take one that is not held back."""
    try:
        cells = table.columns[path_column(table, finder, arrangement.request)]
    except ImagerecError:
        return []
    matches = (
        finder.find(cell, place.start, True).paths
        for cell, place in zip(cells, table.places, strict=True)
    )
    return [
        min(paths[:4], key=lambda path: split_in_path(path) == "test", default="")
        for paths in matches
    ]


def _agrees_with(table: Table, folders: list[str]) -> bool:
    """Does a column repeat the folders' names, or give the same classes by other names?"""
    for title, cells in table.columns.items():
        pairs = [pair for pair in zip(folders, cells, strict=True) if pair[0]]
        if heading(title) in LABEL_HEADINGS:
            if len(set(pairs)) == len(dict(pairs)) == len({cell for _, cell in pairs}):
                return True
        elif any(split_name(name) or is_packaging(name) for name in dict(pairs)):
            continue
        if sum(folder == cell for folder, cell in pairs) > len(pairs) / 2:
            return True
    return False


def _tells_apart(table: Table, folders: list[str]) -> bool:
    """Does a column of recurring values differ inside a folder?"""
    count = len(set(folders))
    return any(
        count < len(set(zip(folders, cells, strict=True))) <= 0.7 * len(cells)
        for cells in table.columns.values()
    )
