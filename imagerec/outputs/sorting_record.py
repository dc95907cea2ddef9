"""What a sorted folder holds: the files that imagerec put there, and the others."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from xxhash import xxh3_128

from imagerec.data.sources.walk import SORTING_RECORD


class ImageKey(NamedTuple):
    """Names an image wherever its folder has moved. A new picture under an old name is another."""

    name: str
    digest: str
    twin: int  # How many earlier files of the run had this name and digest.


class Entry(NamedTuple):
    image: ImageKey
    link: str | None  # Where the file leads, if it is a link.


class Record:
    """A hidden file with a JSON line for each file put in the folder or removed from it.

    Lines are only ever added, so that an interrupted run leaves a true record.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self.entries: dict[str, Entry] = {}  # By "folder/name".
        self.files_of: dict[ImageKey, list[str]] = defaultdict(list)
        self.links_to: dict[str, list[str]] = defaultdict(list)
        with suppress(FileNotFoundError), open(root / SORTING_RECORD, "rb") as lines:
            for line in lines:
                with suppress(ValueError, TypeError):  # A line that a kill cut short.
                    file, entry = json.loads(line)
                    self._note(file, entry and Entry(ImageKey(*entry[0]), entry[1]))

    def write(self, file: str, entry: Entry | None) -> None:
        """No entry means that the file is gone."""
        with open(self._root / SORTING_RECORD, "ab") as lines:
            lines.write(b"\n" + json.dumps([file, entry]).encode())
        self._note(file, entry)

    def is_untouched(self, file: str) -> bool:
        """Is the file as it was put there? An interrupted run can leave it empty."""
        path, (image, link) = self._root / file, self.entries[file]
        if path.is_symlink():
            return os.readlink(path).removeprefix("\\\\?\\") == link  # Windows adds the prefix.
        return path.is_file() and (
            not path.stat().st_size or (not link and digest_of(path) == image.digest)
        )

    def _note(self, file: str, entry: Entry | None) -> None:
        if earlier := self.entries.pop(file, None):
            self.files_of[earlier.image].remove(file)
            if earlier.link:
                self.links_to[earlier.link].remove(file)
        if entry:
            self.entries[file] = entry
            self.files_of[entry.image].append(file)
            if entry.link:
                self.links_to[entry.link].append(file)


class Unrecorded:
    """Finds other files by their contents. It reads each at most once, and only if sizes match."""

    def __init__(self, paths: Iterable[str]) -> None:
        self._unread: dict[int, list[str]] = defaultdict(list)
        self._by_digest: dict[str, list[str]] = defaultdict(list)
        for path in filter(os.path.isfile, paths):
            self._unread[os.path.getsize(path)].append(path)

    def take(self, size: int, digest: str) -> str | None:
        """Each file stands for one image, so none is returned twice."""
        for path in reversed(self._unread.pop(size, [])):
            with suppress(OSError):
                self._by_digest[digest_of(path)].append(path)
        found = self._by_digest.get(digest)
        return found.pop() if found else None


def digest_of(path: str | Path) -> str:
    digest = xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while block := file.read(1 << 16):
            digest.update(block)
    return digest.hexdigest()
