"""Finds the folder of each split, inside any wrappers that unzipping leaves."""

import os
from collections.abc import Callable

from imagerec.data.sources.layout import Request, choose
from imagerec.data.sources.listing import SPLIT_NAMES, SPLITS
from imagerec.data.sources.masks import leave_out_mask_folders
from imagerec.data.sources.split_folders import FOLDER_FIELDS, named_folders, split_subfolders
from imagerec.data.sources.split_names import is_numbered, vagueness
from imagerec.data.sources.walk import Folder
from imagerec.errors import ImagerecError, some_of


def unwrapped(
    folder: Folder, request: Request, stop: Callable[[Folder], bool] = lambda _: False
) -> Folder:
    """Enter each folder that is the only one with images, unless it is a class."""
    while True:
        leave_out_mask_folders(folder, request)
        if stop(folder) or len(folder.filled) != 1:
            return folder
        inner = folder.filled[0]
        is_class = inner.name in request.known_classes or (len(inner.filled) < 2 and inner.is_flat)
        if is_class or (folder.is_flat and len(folder.contents.images) > len(inner.images())):
            return folder
        folder = inner


class Arrangement:
    """`root` holds the folders of the `splits`. Unsplit data has it as its training folder."""

    def __init__(self, top: Folder, request: Request) -> None:
        self.top, self.request = top, request
        self.named = named_folders(top, request)
        self.root = unwrapped(top, request, self._holds_splits)
        self.splits = self.named if self.named.get("train") is self.root else self._splits()
        if self.root is not top:
            request.note(f"Reading the data from {self.root.path}.")

    def name_of(self, folder: Folder) -> str:
        """Name a folder as the options do."""
        return os.path.relpath(folder.path, self.top.path)

    def _holds_splits(self, folder: Folder) -> bool:
        if any(one is folder or one in folder.contents.folders for one in self.named.values()):
            return True
        return bool(split_subfolders(folder, self.request.known_classes))

    def _splits(self) -> dict[str, Folder]:
        free = {one for one in self.root.contents.folders if not self._holds_named(one)}
        found = split_subfolders(self.root, self.request.known_classes)
        found = {folder: split for folder, split in found.items() if folder in free}
        rivals = {split: [one for one in found if found[one] == split] for split in SPLITS}
        splits = {
            split: min(folders, key=lambda one: vagueness(one.name))
            for split, folders in rivals.items()
            if folders
        } | self.named
        others = [one for one in self.root.filled if one in free and one not in found]
        if others and "train" not in self.named and not _has_training_split(splits):
            return self._beside_classes(splits, others)
        if others and not self.named and len(splits) == 1:
            raise self._split_or_class(splits["train"], others)
        for split in splits.keys() - self.named.keys():
            self._require_one_folder(split, rivals[split])
        unused = [
            one.name for one in self.root.filled if one in free and one not in splits.values()
        ]
        if unused:
            names = some_of(unused)
            self.request.note(f"Leaving out what is not a split of {self.root.path}: {names}.")
        return splits or {"train": self.root}

    def _holds_named(self, folder: Folder) -> bool:
        return any(one.lies_in(folder) for one in self.named.values())

    def _beside_classes(self, splits: dict[str, Folder], others: list[Folder]) -> dict[str, Folder]:
        """No folder is the training split, so one called test is either held back or a class."""
        held = dict(self.named)
        for split, folder in splits.items():
            if split == "train" or split in held or folder not in self.root.filled:
                continue
            holds_classes = not folder.inner_names.isdisjoint(one.name for one in others)
            is_no_class = folder.name.lower() not in SPLIT_NAMES and not any(vagueness(folder.name))
            is_like_other = len(others) == 1 and folder.inner_names & others[0].inner_names
            if holds_classes or is_no_class:
                held[split] = folder
            elif is_like_other and not is_numbered(folder.inner_names):
                raise self._split_or_class(others[0], [folder])
            else:
                command = self.request.command(**{FOLDER_FIELDS[split]: self.name_of(folder)})
                self.request.note(
                    f"Reading {folder.path} as a class. If it is held back: {command}"
                )
        is_wrapped = held and len(others) == 1 and len(others[0].filled) > 1
        return held | {"train": others[0] if is_wrapped else self.root}

    def _split_or_class(self, train: Folder, others: list[Folder]) -> ImagerecError:
        test = self.name_of(others[0]) if len(others) == 1 else None
        command, names = self.request.command, some_of([one.name for one in others])
        return choose(
            f"{train.path} could be the training split, or a class beside {names}.",
            {
                "If it is the split": command(train_folder=self.name_of(train), test_folder=test),
                "If it is a class": command(train_folder=self.name_of(self.root)),
            },
        )

    def _require_one_folder(self, split: str, folders: list[Folder]) -> None:
        least = min(vagueness(one.name) for one in folders)
        names = [self.name_of(one) for one in folders if vagueness(one.name) == least]
        if len(names) > 1:
            field = FOLDER_FIELDS[split]
            raise choose(
                f"{self.root.path} has several folders for the {split} split.",
                {f"To use {name}": self.request.command(**{field: name}) for name in names},
            )


def _has_training_split(splits: dict[str, Folder]) -> bool:
    """A flat folder called train is a class, unless a table or both other splits show otherwise."""
    if not (train := splits.get("train")):
        return False
    if not train.is_flat or len(splits) == len(SPLITS):
        return True
    has_table = any(path.endswith((".csv", ".jsonl")) for path in train.contents.other_files)
    return len(splits) > 1 and (has_table or train.name.lower() not in SPLIT_NAMES)
