"""Class folders that could also be read another way: as a set among pictures, or as splits."""

import os

from imagerec.data.sources.arrangement import Arrangement
from imagerec.data.sources.layout import choose
from imagerec.data.sources.split_folders import FOLDER_FIELDS, split_subfolders
from imagerec.data.sources.split_names import is_numbered, is_packaging
from imagerec.data.sources.walk import Folder
from imagerec.errors import some_of


def question_classes(arrangement: Arrangement, parent: Folder, classes: list[Folder]) -> None:
    """Stop where another reading is as likely, and mention one that is only possible."""
    request = arrangement.request
    is_settled = request.known_classes or arrangement.named or len(arrangement.splits) > 1
    nested = {one for one in classes if not is_settled and len(one.filled) > 1 and not one.is_flat}
    if not nested or len(classes) < 2 or all(map(split_subfolders, classes)):
        return
    by_size = sorted(classes, key=lambda one: (one not in nested, -len(one.images())))
    largest, *rest = by_size
    command = request.command(data=largest.path)
    inner = sorted(one.name for one in largest.filled)
    if is_numbered(inner) and len(nested) < len(classes):
        return
    if _is_named_as_set(largest, rest) or (len(nested) == 1 and _is_shaped_as_set(largest, rest)):
        as_class = request.command(train_folder=arrangement.name_of(parent))
        beside = some_of([one.name for one in rest], 4)
        raise choose(
            f"{largest.path} could be the data set, or a class beside {beside}.",
            {
                f"If it is the data set, with {some_of(inner, 4)}": command,
                "If it is a class": as_class,
            },
        )
    if len(nested) == len(classes):
        _mention_splits(arrangement, by_size)
    elif len(nested) == 1 and len(largest.images()) > sum(len(one.images()) for one in rest):
        request.note(f"Reading {largest.path} as one class. To learn its subfolders: {command}")


def _is_named_as_set(folder: Folder, rest: list[Folder]) -> bool:
    """As Dataset is beside Examples, and unlike data1 beside data2."""
    names = [one.name for one in rest]
    is_named = is_packaging(folder.name) or all(map(is_packaging, names))
    return (
        is_named and not is_numbered([folder.name, *names]) and not is_numbered(folder.inner_names)
    )


def _is_shaped_as_set(folder: Folder, rest: list[Folder]) -> bool:
    """It holds splits, or the other folders only illustrate its subfolders."""
    inner = [one.name.casefold() for one in folder.filled]
    pictures = [path for other in rest for path in other.images()]
    stems = {os.path.splitext(os.path.basename(path))[0].casefold() for path in pictures}
    are_shown = sum(name in stems and not name.isdigit() for name in inner) > len(inner) / 2
    few = min(len(folder.images()) / 10, 2 * len(inner) * len(rest))
    is_lopsided = len(inner) > 2 and len(pictures) <= few
    return are_shown or is_lopsided or len(split_subfolders(folder)) > 1


def _mention_splits(arrangement: Arrangement, by_size: list[Folder]) -> None:
    """Folders that hold the same subfolders may be splits with names in another language."""
    shared = set.intersection(*({one.name for one in folder.filled} for folder in by_size))
    if len(shared) < 2 or any(map(is_packaging, shared)):
        return
    request, names = arrangement.request, some_of([folder.name for folder in by_size], 4)
    found = f"The classes {names} each hold {some_of(sorted(shared), 4)}."
    if len(by_size) > len(FOLDER_FIELDS):
        request.note(f"{found} To learn those instead: {request.command(data=by_size[0].path)}")
        return
    fields = FOLDER_FIELDS.values() if len(by_size) == 3 else ["train_folder", "test_folder"]
    options = dict(zip(fields, map(arrangement.name_of, by_size), strict=True))
    request.note(f"{found} To read them as splits: {request.command(**options)}")
