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
    if (
        arrangement.request.known_classes
        or arrangement.named
        or list(arrangement.splits) != ["train"]
    ):
        return
    nested = [one for one in classes if len(one.filled) > 1 and not one.is_flat]
    if len(nested) == 1 and len(classes) > 1:
        _question_set(arrangement, parent, nested[0], [one for one in classes if one not in nested])
    elif len(nested) == len(classes) > 1:
        _question_splits(arrangement, nested)


def _question_set(
    arrangement: Arrangement, parent: Folder, nested: Folder, rest: list[Folder]
) -> None:
    """One folder holds subfolders, and may be the whole data set, as in Dataset/ and Examples/."""
    request, inner = arrangement.request, sorted(one.name for one in nested.filled)
    if all(map(split_subfolders, rest)) or all(one.startswith("cluster-") for one in inner):
        return
    pictures, size = [path for folder in rest for path in folder.images()], len(nested.images())
    stems = {os.path.splitext(os.path.basename(path))[0].casefold() for path in pictures}
    shows_classes = (
        sum(name.casefold() in stems for name in inner if not name.isdigit()) > len(inner) / 2
    )
    is_named_so = is_packaging(nested.name) or all(is_packaging(one.name) for one in rest)
    is_lopsided = (
        len(inner) > 2
        and not is_numbered(inner)
        and len(pictures) <= min(size / 10, 2 * len(inner) * len(rest))
    )
    command, names = request.command(data=nested.path), some_of(inner, 4)
    if shows_classes or is_named_so or is_lopsided or len(split_subfolders(nested)) > 1:
        beside = some_of([one.name for one in rest], 4)
        raise choose(
            f"{nested.path} could be the data set, or a class beside {beside}.",
            {
                f"If it is the data set, with the folders {names}": command,
                "If it is a class": request.command(train_folder=arrangement.name_of(parent)),
            },
        )
    if size > len(pictures) and not is_numbered(inner):
        request.note(f"Reading {nested.path} as one class. To learn {names} instead: {command}")


def _question_splits(arrangement: Arrangement, folders: list[Folder]) -> None:
    """All folders hold the same subfolders, and may be splits with names in another language."""
    shared = set.intersection(*({one.name for one in folder.filled} for folder in folders))
    if len(shared) < 2 or any(map(split_subfolders, folders)):
        return
    request, names = arrangement.request, some_of([folder.name for folder in folders], 4)
    by_size = sorted(folders, key=lambda folder: -len(folder.images()))
    found = f"{names} each hold {some_of(sorted(shared), 4)}, and are read as the classes."
    if len(folders) > len(FOLDER_FIELDS):
        request.note(f"{found} To learn from one of them: {request.command(data=by_size[0].path)}")
        return
    fields = list(FOLDER_FIELDS.values()) if len(folders) == 3 else ["train_folder", "test_folder"]
    options = dict(zip(fields, map(arrangement.name_of, by_size), strict=True))
    request.note(f"{found} To read them as splits: {request.command(**options)}")
