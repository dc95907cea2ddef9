"""Opens a data folder: with labels, without them, or with all its splits as one."""

import os
from collections.abc import Collection

from imagerec.data.sources.folders import ClassFolders
from imagerec.data.sources.layout import Layout
from imagerec.data.sources.listing import LAYOUT, SPLIT_NAMES, Listing, Note, Source
from imagerec.data.sources.walk import images_under
from imagerec.errors import ImagerecError


def open_source(
    data: str | os.PathLike[str],
    labels: str | os.PathLike[str] | None,
    note: Note,
    known_classes: Collection[str] = (),
    layout: Layout = Layout(),  # noqa: B008
) -> Source:
    data = os.fspath(data)
    if not os.path.isdir(data):
        problem = "is a file, not a folder" if os.path.exists(data) else "does not exist"
        raise ImagerecError(f"{data} {problem}. {LAYOUT}")
    if labels is None:
        return ClassFolders(data, note, known_classes)
    from imagerec.data.sources.tables import Spreadsheet

    return Spreadsheet(data, os.fspath(labels), note, known_classes)


class Unlabelled(Source):
    """Every image under a folder, or under each of its splits, with an empty label."""

    def __init__(self, data: str | os.PathLike[str], note: Note, layout: Layout = Layout()) -> None:  # noqa: B008
        self.root = os.fspath(data)
        splits = ClassFolders(self.root, note, ()).splits
        self.splits: dict[str, str] = {"train": self.root} if list(splits) == ["train"] else splits

    def listing(self, split: str) -> Listing:
        if split not in self.splits:
            raise ImagerecError(f"{self.root} has splits, but no {split} split.")
        if not (paths := list(images_under(folder := self.splits[split]))):
            raise ImagerecError(f"{folder} holds no images.")
        # With no classes to look inside, `--group subfolder` means an image's own folder.
        homes = [max(folder, os.path.dirname(os.path.dirname(path)), key=len) for path in paths]
        return Listing(folder, split, paths, [""] * len(paths), homes)


class Pooled(Source):
    """All splits of a source as one."""

    def __init__(self, source: Source) -> None:
        self.root, self.splits = source.root, ["train"]
        self.parts = [
            split for split in dict.fromkeys(SPLIT_NAMES.values()) if split in source.splits
        ]
        self.split_of: dict[str, str] = {}
        self._listing = Listing(source.root, "all")
        for part in map(source.listing, self.parts):
            self._listing.paths += part.paths
            self._listing.labels += part.labels
            self._listing.homes += part.homes
            for name, values in part.columns.items():
                self._listing.columns.setdefault(name, []).extend(values)
            self.split_of |= dict.fromkeys(part.paths, part.split)

    def listing(self, split: str) -> Listing:
        return self._listing
