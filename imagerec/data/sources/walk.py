"""Finds the images under a folder, in an order that does not depend on the file system."""

import os
import re
import unicodedata
from collections.abc import Iterator
from itertools import islice
from operator import attrgetter

from imagerec.data.images.formats import is_meant_as_image
from imagerec.errors import ImagerecError

# What archivers, network drives and operating systems leave behind, besides names with a dot.
_LITTER = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found"}
# `predict --sort-into` puts images without a label in this folder, and marks it as no class.
UNSURE, UNSURE_MARK = "unsure", ".imagerec-unsure"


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


def is_unsorted(folder: str) -> bool:
    """Did `predict --sort-into` make this folder for the images that it gave no label?"""
    is_named = os.path.basename(folder) == UNSURE
    return is_named and os.path.exists(os.path.join(folder, UNSURE_MARK))


def natural_order(name: str) -> tuple[list[str | int], str]:
    """A sort key that puts 2 before 10."""
    parts = re.split(r"(\d+)", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)], name


def _visible(folder: str) -> Iterator[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            yield from (one for one in found if one.name[0] != "." and one.name not in _LITTER)
    except OSError as error:
        raise ImagerecError(f"Cannot read the folder {folder}: {error.strerror}.") from None


def contents(folder: str) -> tuple[list[os.DirEntry[str]], list[os.DirEntry[str]]]:
    """Return the visible subfolders and the other visible entries, each sorted by name."""
    folders: list[os.DirEntry[str]] = []
    files: list[os.DirEntry[str]] = []
    for entry in sorted(_visible(folder), key=attrgetter("name")):
        try:
            (folders if entry.is_dir() else files).append(entry)
        except OSError:  # A link that leads to itself.
            continue
    return folders, files


def images_under(folder: str, avoid: frozenset[str] = frozenset()) -> Iterator[str]:
    """Follow links, but enter no folder twice, none above `folder` and none in `avoid`."""
    top = os.path.realpath(folder)
    entered = {top, *avoid}

    def walk(folder: str) -> Iterator[str]:
        folders, files = contents(folder)
        yield from (file.path for file in files if is_meant_as_image(file))
        for subfolder in sorted(folders, key=os.DirEntry.is_symlink):
            real = os.path.realpath(subfolder)
            if real not in entered and not top.startswith(os.path.join(real, "")):
                entered.add(real)
                yield from walk(subfolder.path)

    return walk(folder)


def holds_images(folder: str) -> bool:
    """Most folders show it in their first entries, which spares listing them whole."""
    files = (entry for entry in islice(_visible(folder), 8) if entry.is_file(follow_symlinks=False))
    return any(map(is_meant_as_image, files)) or next(images_under(folder), None) is not None
