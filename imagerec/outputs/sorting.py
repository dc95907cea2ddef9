"""Files images by predicted class. It never moves or overwrites a file."""

import filecmp
import itertools
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from imagerec.errors import ImagerecError

UNSURE = "unsure"


class Sorter:
    def __init__(self, folder: Path, classes: list[str], link: bool) -> None:
        self.link = link
        self.folders: dict[str | None, Path] = {None: folder / UNSURE}
        taken = {UNSURE}
        for name in classes:  # A name from a labels file can be anything, even "../x".
            safe = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.', "_", name)
            free = next(one for one in _numbered(safe, "") if one.casefold() not in taken)
            taken.add(free.casefold())
            self.folders[name] = folder / free
        # Each wanted path's remaining names, so that many files of one name take linear time.
        self._names: dict[Path, Iterator[str]] = {}

    def file(self, path: str, label: str | None) -> Path:
        """Return where the image now is. One that an earlier run filed is not filed again."""
        source, folder = Path(path), self.folders[label]
        names = self._names.setdefault(folder / source.name, _numbered(source.stem, source.suffix))
        try:
            folder.mkdir(parents=True, exist_ok=True)
            return next(folder / name for name in names if self._place(source, folder / name))
        except OSError as error:
            raise ImagerecError(f"Cannot file {path} in {folder}: {error.strerror}.") from None

    def _place(self, source: Path, target: Path) -> bool:
        try:
            if self.link:
                target.symlink_to(source.resolve())
            else:
                _copy_to_new_file(source, target)
        except FileExistsError:
            return target.is_file() and filecmp.cmp(source, target, shallow=False)
        return True


def _numbered(stem: str, suffix: str) -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem}-{number}{suffix}" for number in itertools.count(2))


def _copy_to_new_file(source: Path, target: Path) -> None:
    os.close(os.open(target, os.O_CREAT | os.O_EXCL, 0o600))
    try:
        shutil.copy2(source, target)
    except BaseException:
        target.unlink()
        raise
