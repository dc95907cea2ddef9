"""Labels from folders: tells classes, splits and wrappers apart."""

import os
import re
from collections.abc import Collection

from imagerec.data.images.formats import is_meant_as_image
from imagerec.data.sources.listing import LAYOUT, SPLIT_NAMES, Listing, Note, Source
from imagerec.data.sources.walk import class_name, contents, holds_images, images_under, is_unsorted
from imagerec.errors import ImagerecError, counted, some_of


class ClassFolders(Source):
    """`known_classes` settles whether a folder is a class, a split or a wrapper."""

    def __init__(self, data: str, note: Note, known_classes: Collection[str]) -> None:
        self.note, self.known_classes = note, known_classes
        self.root = data
        while not (splits := self._split_folders(self.root)) and (inner := self._wrapped()):
            self.root = inner
        if self.root != data:
            note(f"Reading the data from {self.root}.")
        self.splits: dict[str, str] = splits or {"train": self.root}

    def listing(self, split: str) -> Listing:
        folder = self.splits[split]
        if [one.name for one in contents(folder)[0]] == [name := os.path.basename(folder)]:
            folder = folder if name in self.known_classes else os.path.join(folder, name)
        return self._class_folders(Listing(folder, split))

    def _class_folders(self, listing: Listing) -> Listing:
        folders, files = contents(listing.folder)
        # A link to another class or split would give its images a second label, or leak them.
        others = [*(folder.path for folder in folders), *self.splits.values()]
        avoid = frozenset(map(os.path.realpath, others))
        above = os.path.join(os.path.realpath(listing.folder), "")
        for folder in folders:
            if above.startswith(os.path.join(os.path.realpath(folder), "")):
                continue
            if is_unsorted(folder.path):
                self.note(f"Leaving out {folder.path}, whose images have no label yet.")
                continue
            if re.fullmatch(r"cluster-\d{2,}", folder.name):
                self.note(f"Leaving out {folder.path}. Rename it to make it a class.")
                continue
            paths = list(images_under(folder.path, avoid))
            listing.paths += paths
            listing.labels += [class_name(folder.name)] * len(paths)
            listing.homes += [folder.path] * len(paths)
            if not paths:
                self.note(f"{folder.path} holds no images, so it is not a class.")
        loose = [file.name for file in files if is_meant_as_image(file)]
        if not listing.paths and listing.split == "train":
            problem = "has images, but no class folders" if loose else "holds no images"
            raise ImagerecError(f"{listing.folder} {problem}. {LAYOUT}")
        if loose:
            outside = f"{counted(len(loose), 'image')} outside the class folders"
            self.note(f"Leaving out {outside} of {listing.folder}: {some_of(loose, 3)}.")
        return listing

    def _split_folders(self, root: str) -> dict[str, str]:
        folders, _ = contents(root)
        names = {folder.path: self._split_name(folder) for folder in folders}
        splits = {split: path for path, split in names.items() if split}
        named = [folder for folder in folders if names[folder.path]]
        # A name such as "training_set" tells a split only beside another split.
        if not any(folder.name.lower() in SPLIT_NAMES for folder in named) and len(splits) < 2:
            return {}
        others = [one.name for one in folders if one not in named and holds_images(one.path)]
        if others and ("train" not in splits or _has_loose_images(splits["train"])):
            return {}  # Classes, one of which is called "train" or "test".
        if others and len(splits) == 1:
            raise ImagerecError(
                f"{splits['train']} could be the training split, or a class beside"
                f" {some_of(others)}. If it is the split, name it as the data folder;"
                " if it is a class, rename it."
            )
        if len(splits) < len(named):
            listed = some_of([folder.name for folder in named])
            raise ImagerecError(f"{root} has two folders for one split: {listed}. Merge them.")
        if others:
            self.note(f"Leaving out what is not a split of {root}: {some_of(others)}.")
        return splits

    def _split_name(self, folder: os.DirEntry[str]) -> str | None:
        if class_name(folder.name) in self.known_classes:
            inside = {class_name(one.name) for one in contents(folder.path)[0]}
            if inside.isdisjoint(self.known_classes):
                return None
        if folder.name.lower() in SPLIT_NAMES:
            return SPLIT_NAMES[folder.name.lower()]
        words = re.findall("[a-z]+", re.sub("set|data|images", " ", folder.name.lower()))
        splits = {SPLIT_NAMES[word] for word in words if word in SPLIT_NAMES}
        return splits.pop() if len(splits) == 1 and not _has_loose_images(folder.path) else None

    def _wrapped(self) -> str | None:
        """Return the one folder that holds everything, as unzipping leaves it."""
        folders = [folder for folder in contents(self.root)[0] if holds_images(folder.path)]
        if len(folders) != 1 or class_name(folders[0].name) in self.known_classes:
            return None
        inner = folders[0].path
        if os.path.realpath(self.root).startswith(os.path.realpath(inner)):
            return None
        filled = sum(holds_images(folder.path) for folder in contents(inner)[0])
        return inner if filled > 1 or not _has_loose_images(inner) else None


def _has_loose_images(folder: str) -> bool:
    """Are there more images in the folder itself than there are subfolders?"""
    folders, files = contents(folder)
    return sum(map(is_meant_as_image, files)) > len(folders)
