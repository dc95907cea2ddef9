"""Lists of labelled files, and what any source of them provides."""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
from xxhash import xxh3_64_intdigest

from imagerec.data.sources.layout import Note as Note
from imagerec.errors import ImagerecError, some_of
from imagerec.runtime.backend import Array

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
SPLITS = ("train", "validation", "test")
LAYOUT = (
    "Put the images of each class in a folder of its own:",
    "  data/cats/1.jpg          or   data/train/cats/1.jpg",
    "  data/dogs/2.jpg               data/train/dogs/2.jpg",
    "For a flat folder, give the labels with --labels FILE.csv or --label-pattern REGEX.",
)


@dataclass
class Listing:
    """Labelled files. `columns` gives more facts on each, by which they can be grouped."""

    folder: str
    split: str
    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    homes: list[str] = field(default_factory=list)  # The class folders, if labels come from them.
    columns: dict[str, list[str]] = field(default_factory=dict)
    tags: list[tuple[str, ...]] | None = None  # Each image's tags, if it may have several or none.

    @property
    def is_labelled(self) -> bool:
        return self.tags is not None or any(self.labels)

    def set_tags(self, tags: list[tuple[str, ...]]) -> None:
        """An image's label then names all its tags."""
        self.tags, self.labels = tags, [";".join(some) for some in tags]

    @cached_property
    def names(self) -> list[bytes]:
        return [name_within(self.folder, path) for path in self.paths]

    def only(self, is_kept: Sequence[bool]) -> Self:
        """Return a listing of some of the files."""

        def kept[Entry](values: list[Entry]) -> list[Entry]:
            return list(compress(values, is_kept))

        columns = {name: kept(cells) for name, cells in self.columns.items()}
        paths, labels, homes = map(kept, (self.paths, self.labels, self.homes))
        tags = self.tags and kept(self.tags)
        return replace(self, paths=paths, labels=labels, homes=homes, columns=columns, tags=tags)

    def digest(self) -> int:
        return xxh3_64_intdigest(ascii((self.names, self.labels, self.columns)).encode())


class Source(ABC):
    """Data with some of the splits train, validation and test. Unsplit data is all train."""

    root: str
    splits: Collection[str]

    @abstractmethod
    def listing(self, split: str) -> Listing:
        """List one split, and read nothing of the others."""


def name_within(folder: str, path: str) -> bytes:
    """Name a listed file in a way that is the same wherever the folder is mounted."""
    return path.removeprefix(folder).lstrip(os.sep).encode(errors="surrogatepass")


def relative_to(root: str, path: str) -> str:
    """Name a listed file without saying where the data folder is."""
    return os.path.relpath(path, root).replace(os.sep, "/")


def label_numbers(listing: Listing, classes: list[str]) -> Array:
    """Match labels to classes by name, so that an absent class shifts nothing."""
    numbers = {name: number for number, name in enumerate(classes)}
    if unknown := sorted(set(listing.labels) - numbers.keys()):
        raise ImagerecError(
            f"{listing.folder} has classes that the model is not trained for:"
            f" {some_of(unknown)}. Its classes are {some_of(classes, 20)}."
            " Rename or remove the others, or train on them too."
        )
    return np.array([numbers[label] for label in listing.labels], np.intp)
