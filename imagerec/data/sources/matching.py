"""Finds the file that a cell names."""

import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple
from urllib.parse import unquote

from imagerec.data.sources.names import tidy

IMAGE_NAME = re.compile(r"(?i)\.(png|jpe?g|jfif|gif|bmp|tiff?|webp|avif|hei[cf]|p[bgpn]m|dcm)$")

Index = dict[str, list[str]]


class Match(NamedTuple):
    """The files that fit a cell. A higher `fit` is surer."""

    paths: list[str]
    fit: float


NO_MATCH = Match([], 0)
# How sure a match is: by the whole path, by its ending, by a file name that a tool has changed,
# without the suffix, as a number, and by part of a name. A longer ending adds a little.
WHOLE, ENDING, RENAMED, STEM, NUMBER, PART = 1.0, 0.8, 0.5, 0.3, 0.1, 0.05


class FileFinder:
    """Each index is built when a cell first needs it."""

    def __init__(self, root: str, images: list[str]) -> None:
        self._prefix = os.path.join(os.path.abspath(root), "")
        self._within = {path: _slashed(path[len(root) :]).lstrip("/") for path in images}
        self._whole = _index(self._within.items(), lambda name: [name])

    def find(self, cell: str, start: str, loosely: bool = False) -> Match:
        """`start` is the folder of the table, as an absolute path."""
        if not cell:
            return NO_MATCH
        name = posixpath.normpath(cell.replace("\\", "/")) if "/" in cell or "\\" in cell else cell
        for whole in (self._from(start, name), name):
            if paths := self._whole.get(whole):
                return Match(paths, WHOLE)
        name = name.casefold()
        if (match := self._by_ending(name)).paths:
            return match
        match = self._by_ending(name := _from_url(name))
        return self._by_part(name) if loosely and not match.paths else match

    def scores(self, columns: Sequence[Collection[tuple[str, str]]]) -> list[float]:
        """How well do the cells of each column, each with its `start`, name different files?"""

        def score(cells: Collection[tuple[str, str]], loosely: bool) -> float:
            matches = (
                self.find(*cell, loosely or bool(IMAGE_NAME.search(cell[0]))) for cell in set(cells)
            )
            by_fit = sorted(matches, key=lambda match: match.fit)
            return sum({paths[0]: fit for paths, fit in by_fit if paths}.values())

        scores = [score(cells, loosely=False) for cells in columns]
        return scores if any(scores) else [score(cells, loosely=True) for cells in columns]

    def in_folder(self, folder: str, cell: str) -> list[str]:
        ending = f"{folder}/{cell}".casefold()
        return self._endings.get(ending) or self._stems.get(ending, [])

    def _from(self, start: str, name: str) -> str:
        path = name if os.path.isabs(name) else start + os.sep + name
        return _slashed(os.path.normpath(path).removeprefix(self._prefix))

    def _by_ending(self, name: str) -> Match:
        steps = name.split("/")
        for first in range(len(steps)):
            ending, length = "/".join(steps[first:]), len(steps) - first
            # cat/5.png is not dog/5.png, if there is a folder called cat.
            if first and length == 1 and steps[-2] in self._folder_names:
                break
            if paths := self._endings.get(ending):
                return Match(paths, ENDING + length / 1000)
            if paths := self._stems.get(ending):
                return Match(paths, STEM + length / 1000)
        if re.fullmatch(r"\d+(\.0+|\.[a-z]\w+)?", name):
            return Match(paths, NUMBER) if (paths := self._numbers.get(_number(name))) else NO_MATCH
        return NO_MATCH

    def _by_part(self, name: str) -> Match:
        """Allow for a prefix that a tool added on either side, and for another suffix."""
        has_suffix = IMAGE_NAME.search(name)
        stem = _stem(posixpath.basename(name)) if has_suffix else name
        paths = next(filter(None, map(self._stems.get, _tails(stem))), None)
        paths = paths or self._tails.get(_number(stem) if stem.isdecimal() else stem)
        return Match(paths, RENAMED if has_suffix else PART) if paths else NO_MATCH

    @cached_property
    def _folded(self) -> list[tuple[str, str]]:
        return [(path, name.casefold()) for path, name in self._within.items()]

    @cached_property
    def _folder_names(self) -> set[str]:
        folders = {posixpath.dirname(name) for _, name in self._folded}
        return {posixpath.basename(folder) for folder in folders} if len(folders) > 1 else set()

    @cached_property
    def _endings(self) -> Index:
        return _index(self._folded, _endings)

    @cached_property
    def _stems(self) -> Index:
        return _index(self._folded, lambda name: _endings(_stem(name)))

    @cached_property
    def _numbers(self) -> Index:
        stems = ((path, _stem(posixpath.basename(name))) for path, name in self._folded)
        return _index(stems, lambda stem: [_number(stem)] if stem.isdecimal() else [])

    @cached_property
    def _tails(self) -> Index:
        def keys(name: str) -> set[str]:
            stem = _stem(posixpath.basename(name))
            return {*_tails(stem), *map(_number, re.findall(r"(?<!\d)\d+$", stem))}

        return _index(self._folded, keys)


def _index(names: Iterable[tuple[str, str]], keys: Callable[[str], Iterable[str]]) -> Index:
    index = defaultdict(list)
    for path, name in names:
        for key in keys(name):
            index[key].append(path)
    return index


def _slashed(path: str) -> str:
    """Tidy a path as the cells are tidied."""
    return tidy(path.replace(os.sep, "/"))


def _from_url(name: str) -> str:
    """Label Studio gives a local file as ?d=PATH. Other queries follow the path."""
    path, _, query = name.partition("?")
    return tidy(unquote(query[2:] if query.startswith("d=") else path)).casefold()


def _stem(name: str) -> str:
    stem, _, suffix = name.rpartition(".")
    return stem if stem and "/" not in suffix else name


def _number(name: str) -> str:
    return name.partition(".")[0].lstrip("0") or "0"


def _endings(name: str) -> Iterator[str]:
    yield name
    while name := name.partition("/")[2]:
        yield name


def _tails(stem: str) -> list[str]:
    return [stem, *(stem[mark.end() :] for mark in re.finditer("[-_ ]", stem))]
