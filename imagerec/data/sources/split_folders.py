"""Which folders are splits: by their names, or because the user names them."""

import os
from collections import defaultdict
from collections.abc import Collection

from imagerec.data.sources.layout import Request, option
from imagerec.data.sources.split_names import split_name, split_names
from imagerec.data.sources.walk import Folder, class_name
from imagerec.errors import ImagerecError, some_of

FOLDER_FIELDS = {"train": "train_folder", "validation": "val_folder", "test": "test_folder"}


def split_subfolders(parent: Folder, known_classes: Collection[str] = ()) -> dict[Folder, str]:
    """Return the split of each subfolder that is named as one."""
    folders = {one.name: one for one in parent.contents.folders if not is_class(one, known_classes)}
    names = split_names(folders)
    splits_by_rest = defaultdict(set)
    for meaning in names.values():
        splits_by_rest[meaning.rest].add(meaning.split)
    has_plain = any(meaning.is_plain for meaning in names.values())
    has_several = len({meaning.split for meaning in names.values()}) > 1

    def is_split(name: str) -> bool:
        # cars_train and cars_test are a pair, but steam_train and test_tube may be classes.
        if names[name].is_plain or len(splits_by_rest[names[name].rest]) > 1:
            return True
        if has_several and all(map(str.isdigit, names[name].rest)):
            return True
        return (has_plain or has_several) and not folders[name].is_flat

    return {folders[name]: names[name].split for name in filter(is_split, names)}


def is_class(folder: Folder, known_classes: Collection[str]) -> bool:
    return folder.name in known_classes and folder.inner_names.isdisjoint(known_classes)


def held_back_inside(class_folder: Folder, request: Request) -> dict[Folder, str]:
    """Return the split of each subfolder of a class that is not for training, as in cat/test/."""
    named = {request.layout.val_folder: "validation", request.layout.test_folder: "test"}
    found = {}
    for folder in class_folder.contents.folders:
        if folder.name in named:
            found[folder] = named[folder.name]
        elif (meaning := split_name(folder.name)) and meaning.is_plain and meaning.split != "train":
            found[folder] = meaning.split
    return found


def named_folders(top: Folder, request: Request) -> dict[str, Folder]:
    """Return the split folders that options name, except those that lie inside the classes."""
    found, known = {}, request.known_classes
    for split, field in FOLDER_FIELDS.items():
        if not (name := getattr(request.layout, field)):
            continue
        folder = _find(top, name)
        if not request.layout.insists_on(field):
            # Any folder has a '.', so that fits only where the model's classes are.
            if folder is top and known and not any(is_class(one, known) for one in top.filled):
                continue
        elif not folder and not any(name in one.inner_names for one in top.walk()):
            raise ImagerecError(
                f"{option(field)} {name}: there is no such folder in {top.path}."
                f" It holds {some_of(sorted(top.inner_names)) or 'no folders'}."
            )
        if folder:
            found[split] = folder
    return found


def _find(top: Folder, name: str) -> Folder | None:
    """Look in the data folder, then in its wrappers, then from where the command was typed."""
    starts = [top]
    while len(starts[-1].filled) == 1:
        starts.append(starts[-1].filled[0])
    tries = [*((start, name) for start in starts), (top, os.path.relpath(name, top.path))]
    found = (_descend(start, os.path.normpath(path).split(os.sep)) for start, path in tries)
    return next(filter(None, found), None)


def _descend(folder: Folder, steps: list[str]) -> Folder | None:
    if steps in ([], ["."]):
        return folder
    below = (one for one in folder.contents.folders if one.name == class_name(steps[0]))
    return next((_descend(one, steps[1:]) for one in below), None)
