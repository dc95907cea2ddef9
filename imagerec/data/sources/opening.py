"""Opens a data folder: with labels, without them, or with all its splits as one."""

import os
from collections.abc import Collection

from imagerec.data.sources.arrangement import Arrangement, unwrapped
from imagerec.data.sources.folders import FolderSource
from imagerec.data.sources.layout import AUTOMATIC, NONE, Layout, Note, Request, option
from imagerec.data.sources.left_out import Exclusions, explain_emptiness, why_not_an_image
from imagerec.data.sources.listing import LAYOUT, SPLITS, Listing, Source
from imagerec.data.sources.nearby_tables import own_tables
from imagerec.data.sources.split_folders import held_back_inside
from imagerec.data.sources.tables import TableSource
from imagerec.errors import ImagerecError, SettingsError, some_of


def open_source(
    data: str | os.PathLike[str],
    labels: str | os.PathLike[str] | None,
    note: Note,
    known_classes: Collection[str] = (),
    layout: Layout = AUTOMATIC,
) -> Source:
    labels = None if labels is None else os.fspath(labels)
    request = Request(_folder(data), labels, note, frozenset(known_classes), layout)
    exclusions = Exclusions(request)
    if labels is not None:
        if layout.insists_on("label_pattern"):
            raise SettingsError("--labels and --label-pattern both give the labels. Choose one.")
        return TableSource(_tables_called(labels, exclusions), exclusions)
    arrangement = Arrangement(exclusions.top, request)
    if not layout.insists_on("label_pattern") and (tables := own_tables(arrangement)):
        note(f"Reading the labels from {some_of(tables)}.")
        return TableSource(tables, exclusions)
    for field in ("path_column", "label_column", "split_column"):
        if layout.insists_on(field) and getattr(layout, field) != NONE:
            raise SettingsError(f"{option(field)} needs a table. Give it with --labels FILE.")
    return FolderSource(arrangement, exclusions)


def _folder(data: str | os.PathLike[str]) -> str:
    if os.path.isdir(data := os.fspath(data)):
        return data
    if not os.path.exists(data):
        raise ImagerecError(f"{data} does not exist.", *LAYOUT)
    if cause := why_not_an_image(data):
        raise ImagerecError(cause)
    raise ImagerecError(f"{data} is a file, not a folder.", *LAYOUT)


def _tables_called(name: str, exclusions: Exclusions) -> list[str]:
    """A table that is not where the command was typed may be in the data, or in each split."""
    if os.path.exists(name):
        return [name]
    paths = (os.path.join(folder.path, name) for folder in exclusions.top.walk())
    if found := list(filter(os.path.isfile, paths)):
        exclusions.request.note(f"Reading the labels from {some_of(found, 3)}.")
    return found or [name]


class Unlabelled(Source):
    """Every image under a folder, or under each of its splits, with an empty label."""

    def __init__(
        self, data: str | os.PathLike[str], note: Note, layout: Layout = AUTOMATIC
    ) -> None:
        self.request = Request(_folder(data), None, note, (), layout)
        self.root, top = self.request.data, Exclusions(self.request).top
        splits = Arrangement(top, self.request).splits
        self.folders = (
            {"train": top} if list(splits) == ["train"] and not layout.train_folder else splits
        )
        self.splits = self.folders.keys()

    def listing(self, split: str) -> Listing:
        if not (folder := self.folders.get(split)):
            raise ImagerecError(f"{self.root} has splits, but no {split} split.")
        avoid = list(self.folders.values())
        if split == "train":
            classes = unwrapped(folder, self.request).filled
            avoid += [one for home in classes for one in held_back_inside(home, self.request)]
        if not (
            paths := folder.images(frozenset(one.real_path for one in avoid if one is not folder))
        ):
            raise ImagerecError(explain_emptiness(folder) or f"{folder.path} holds no images.")
        # With no classes to look inside, `--group subfolder` means an image's own folder.
        homes = [
            max(folder.path, os.path.dirname(os.path.dirname(path)), key=len) for path in paths
        ]
        return Listing(folder.path, split, paths, [""] * len(paths), homes)


class Pooled(Source):
    """All splits of a source as one."""

    def __init__(self, source: Source) -> None:
        self.root, self.splits = source.root, ["train"]
        self.parts = [split for split in SPLITS if split in source.splits]
        self.split_of: dict[str, str] = {}
        self._listing = Listing(source.root, "all")
        for part in map(source.listing, self.parts):
            self._listing.paths += part.paths
            self._listing.labels += part.labels
            self._listing.homes += part.homes
            if part.tags is not None:
                self._listing.tags = [*(self._listing.tags or ()), *part.tags]
            for name, values in part.columns.items():
                self._listing.columns.setdefault(name, []).extend(values)
            self.split_of |= dict.fromkeys(part.paths, part.split)

    def listing(self, split: str) -> Listing:
        return self._listing
