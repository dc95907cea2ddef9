"""Finds the images under a folder, in an order that does not depend on the file system."""

import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import filterfalse, islice
from operator import attrgetter
from typing import NamedTuple

from imagerec.data.images.formats import is_meant_as_image
from imagerec.errors import ImagerecError
from imagerec.runtime.marks import is_own_picture

# What archivers, network drives and operating systems leave behind, besides names with a dot.
_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
_USUAL_ENDINGS = (".jpg", *(f"{digit}.png" for digit in range(10)))
# `predict --sort-into` puts images without a label in this folder, and marks it as no class.
UNSURE, UNSURE_MARK = "unsure", ".imagerec-unsure"
SORTING_RECORD = ".imagerec-sorted"  # It lies beside the folders that images were sorted into.


def class_name(text: str) -> str:
    """Spell a name the same way on every system.

    macOS stores accents apart from their letters. Under an ASCII locale, Python hands over the
    bytes of a UTF-8 file name as surrogates.
    """
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", re.sub("[\udc80-\udcff]+", _as_utf8, text))


def _as_utf8(surrogates: re.Match[str]) -> str:
    return surrogates[0].encode(errors="surrogateescape").decode(errors="surrogateescape")


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


class Contents(NamedTuple):
    """A folder's own entries, each kind sorted by name."""

    folders: list[Folder]
    images: list[str]
    other_files: list[str]
    hidden: list[str]  # Files and folders alike.


class Folder:
    """A folder that is listed on first need, and only once."""

    def __init__(self, path: str, is_excluded: Callable[[str], bool] | None = None) -> None:
        self.path, self._is_excluded = path, is_excluded
        self.name = class_name(os.path.basename(path.rstrip(os.sep)))

    @cached_property
    def real_path(self) -> str:
        return os.path.realpath(self.path)

    @cached_property
    def contents(self) -> Contents:
        found = folders, images, other_files, hidden = Contents([], [], [], [])
        is_excluded = self._is_excluded
        for entry in sorted(self._entries(), key=attrgetter("name")):
            try:
                if entry.name[0] == "." and not _is_fraction(entry):
                    hidden.append(entry.path)
                elif is_excluded and is_excluded(entry.path):
                    continue
                elif entry.name.endswith(_USUAL_ENDINGS) and entry.is_file():  # The hot path.
                    images.append(entry.path)
                elif not entry.is_dir():
                    (images if is_meant_as_image(entry) else other_files).append(entry.path)
                elif entry.name not in _LITTER:
                    folders.append(Folder(entry.path, is_excluded))
            except OSError:  # A link that leads to itself.
                continue
        if folders and len(images) < 100:  # A heat map beside the class folders is not data.
            images[:] = filterfalse(is_own_picture, images)
        return found

    @cached_property
    def filled(self) -> list[Folder]:
        """The subfolders that hold images at any depth."""
        below = (folder for folder in self.contents.folders if not self.lies_in(folder))
        return [folder for folder in below if folder.holds_images]

    @cached_property
    def holds_images(self) -> bool:
        """Most folders show it in their first entries, which spares listing them whole."""
        first = (entry for entry in islice(self._entries(), 8) if entry.name[0] != ".")
        files = (entry for entry in first if entry.is_file(follow_symlinks=False))
        if not self._is_excluded and any(map(is_meant_as_image, files)):
            return True
        return any(folder.contents.images for folder in self.walk())

    @property
    def inner_names(self) -> set[str]:
        return {folder.name for folder in self.contents.folders}

    @property
    def is_flat(self) -> bool:
        """Are there more images in the folder itself than there are subfolders?"""
        return len(self.contents.images) > len(self.contents.folders)

    @property
    def is_unsure(self) -> bool:
        return self.name == UNSURE and os.path.exists(os.path.join(self.path, UNSURE_MARK))

    @property
    def is_sorted(self) -> bool:
        return os.path.exists(os.path.join(self.path, SORTING_RECORD))

    def leave_out(self, folder: Folder) -> None:
        self.filled.remove(folder)
        self.contents.folders.remove(folder)

    def lies_in(self, other: Folder) -> bool:
        return (self.real_path + os.sep).startswith(other.real_path.rstrip(os.sep) + os.sep)

    def walk(self, avoid: frozenset[str] = frozenset()) -> Iterator[Folder]:
        """Follow links, but enter no folder twice, none above this one and none in `avoid`."""
        entered = set()

        def descend(folder: Folder) -> Iterator[Folder]:
            yield folder
            for below in sorted(folder.contents.folders, key=lambda one: os.path.islink(one.path)):
                real = below.real_path
                if real not in entered and real not in avoid and not self.lies_in(below):
                    entered.add(real)
                    yield from descend(below)

        return descend(self)

    def images(self, avoid: frozenset[str] = frozenset()) -> list[str]:
        return [path for folder in self.walk(avoid) for path in folder.contents.images]

    def _entries(self) -> Iterator[os.DirEntry[str]]:
        try:
            with os.scandir(self.path) as entries:
                yield from entries
        except OSError as error:
            raise ImagerecError(f"Cannot read the folder {self.path}: {error.strerror}.") from None


def _is_fraction(entry: os.DirEntry[str]) -> bool:
    """A folder called .22 is named after a number, and not meant to be hidden."""
    return entry.name[1:2].isdigit() and os.path.isdir(entry)


def holds_images(folder: str) -> bool:
    return Folder(folder).holds_images


def images_under(folder: str) -> Iterator[str]:
    return (path for below in Folder(folder).walk() for path in below.contents.images)
