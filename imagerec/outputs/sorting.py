"""Puts copies of images, or links to them, in folders such as one for each class.

A rerun moves what an earlier run put there. A file that the user has added, moved or edited
stays where it is, and its image is not put anywhere else.
"""

import itertools
import os
import re
import shutil
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from imagerec.data.sources.walk import SORTING_RECORD, UNSURE, UNSURE_MARK, images_under
from imagerec.errors import ImagerecError, counted, some_of
from imagerec.outputs.ownership import refuse_class_folder, refuse_inside
from imagerec.outputs.sorting_record import Entry, ImageKey, Record, Unrecorded, digest_of
from imagerec.runtime.files import PathLike

# What some system forbids in a folder's name, and a leading dot, which would hide the folder.
_FORBIDDEN = re.compile(
    r'[\x00-\x1f/\\:*?"<>|]|^\.|[. ]$|^(?=$|(con|prn|aux|nul|com\d|lpt\d)($|\.))', re.IGNORECASE
)
LONGEST_NAME = 240  # In bytes. File systems allow 255, and a number may be added.


class Sorter:
    """One run of sorting into `root`, which gets a folder for each of `labels` that is used."""

    def __init__(
        self, root: PathLike, labels: Collection[str], link: bool, option: str = "--sort-into"
    ) -> None:
        self.root, self.link, self.option = Path(root), link, option
        self.folders = _folder_names(labels)
        refuse_class_folder(self.root / SORTING_RECORD, option, classes=labels)
        if os.path.lexists(root) and not os.path.isdir(root):
            raise ImagerecError(f"{root} is not a folder. Choose another {option}.")
        self.totals = Counter[str]()  # Images in each folder.
        self.overruled = 0  # Images that stay in another folder than this run chose.
        self._record = Record(self.root)
        self._real_root = os.path.realpath(root)
        self._placed: dict[ImageKey, list[str]] = {}
        self._twins: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        # Each wanted file's remaining names, so that many images of one name take linear time.
        self._names: dict[str, Iterator[str]] = {}

    def refuse_within(self, inputs: Iterable[PathLike]) -> None:
        """Call this before the work starts, with the files and folders to be sorted."""
        for folder in filter(os.path.isdir, inputs):
            refuse_inside(folder, self.root, self.option)

    def refuse_training_folder(self, are_learned: Callable[[list[str]], bool]) -> None:
        """A model's guesses must not mingle with labels, in a folder that was not made for that."""
        if self._record.entries:
            return
        folders = filter(os.path.isdir, (self.root / name for name in self.folders.values()))
        firsts = (next(images_under(str(one)), None) for one in itertools.islice(folders, 8))
        if (sample := list(filter(None, firsts))) and are_learned(sample):
            raise ImagerecError(
                f"{self.root} holds the model's training images, and imagerec never writes in a"
                f" class folder. Choose a new folder for {self.option}."
            )

    def place(self, path: PathLike, labels: Iterable[str]) -> list[Path]:
        """Put an image in each label's folder, or with none in unsure/. Return where it is."""
        wanted = list(dict.fromkeys(self.folders[label] for label in labels)) or [UNSURE]
        try:
            source = os.path.realpath(path)
            image = self._identify(os.fspath(path), source)
            if image not in self._placed:
                self._placed[image] = self._arrange(source, image, wanted)
                self._count(self._placed[image], wanted)
        except OSError as error:
            raise ImagerecError(f"Cannot sort {path} into {self.root}: {error.strerror}.") from None
        return [self.root / file for file in self._placed[image]]

    def summary(self) -> str:
        totals = some_of([f"{name} {count:,}" for name, count in self.totals.most_common()], 20)
        text = f"Sorted {counted(len(self._placed), 'image')} into {self.root}"
        text += f": {totals}." if totals else "."
        if self.overruled:
            text += (
                f" Left {self.overruled:,} in another folder than this run chose, since imagerec"
                " moves only files that it placed itself and that you have not moved or edited."
            )
        return text

    def _identify(self, path: str, source: str) -> ImageKey:
        folder, name = os.path.split(path)
        entry = self._record.entries.get(_with_folder(os.path.abspath(path)))
        digest = digest_of(source)
        if entry and entry.image.digest == digest and self._holds(os.path.realpath(folder)):
            return entry.image  # A sorted file is being sorted again, as from unsure/.
        twins = self._twins[name, digest]
        return ImageKey(name, digest, twins.setdefault(source, len(twins)))

    def _arrange(self, source: str, image: ImageKey, wanted: list[str]) -> list[str]:
        """Return the image's files, each as "folder/name"."""
        record = self._record
        # A link follows its source, even after the source is edited.
        recorded = [*(record.files_of[image] or record.links_to[source])]
        present = [file for file in recorded if os.path.lexists(self.root / file)]
        own = list(filter(record.is_untouched, present))
        users = [file for file in present if file not in own]
        if len(present) < len(recorded) or not recorded:
            users += self._find(source, image, was_placed=bool(recorded))
        if users:
            for file in users:
                self._copy_over_link(source, file)
            wanted = [_folder_of(file) for file in own]

        # A link to a sorted file would break when that file moves.
        is_sorted = self._holds(source) and _with_folder(source) in record.entries
        entry = Entry(image, source if self.link and not is_sorted else None)
        earlier = {_folder_of(file): file for file in own}
        files = [self._put(source, entry, folder, earlier.get(folder)) for folder in wanted]
        for file in {*own} - {*files}:
            self._remove(file)
        return users + files

    def _put(self, source: str, entry: Entry, folder: str, earlier: str | None) -> str:
        if earlier and self._serves(earlier, entry):
            return earlier
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        part = self._staged(source, folder, is_link=bool(entry.link))
        try:
            file = earlier or self._claim(folder, entry.image.name)
            self._record.write(file, entry)
            part.replace(self.root / file)
        finally:
            part.unlink(missing_ok=True)
        return file

    def _serves(self, file: str, entry: Entry) -> bool:
        """A whole copy also serves where a link is wanted."""
        path = self.root / file
        if path.is_symlink():
            return self._record.entries[file] == entry
        return path.stat().st_size > 0

    def _staged(self, source: str, folder: str, is_link: bool) -> Path:
        """Make the file under a hidden name, so that no half-written image is ever in view."""
        part = self.root / folder / f".imagerec-{os.getpid()}.part"
        part.unlink(missing_ok=True)
        (os.symlink if is_link else shutil.copy2)(source, part)
        return part

    def _claim(self, folder: str, name: str) -> str:
        """Create an empty file under a free name, which no other run can then take."""
        names = self._names.setdefault(f"{folder}/{name}", _numbered(*os.path.splitext(name)))
        while True:
            with suppress(FileExistsError):
                (self.root / (file := f"{folder}/{next(names)}")).touch(exist_ok=False)
                return file

    def _remove(self, file: str) -> None:
        (self.root / file).unlink()
        self._record.write(file, None)
        with suppress(OSError):  # Other files are still there.
            (self.root / file).parent.rmdir()

    def _copy_over_link(self, source: str, file: str) -> None:
        path = self.root / file
        if not self.link and path.is_symlink() and os.path.realpath(path) == source:
            self._staged(source, _folder_of(file), is_link=False).replace(path)

    def _count(self, files: list[str], wanted: list[str]) -> None:
        folders = {file.partition("/")[0] for file in files}
        if UNSURE in folders and not self.totals[UNSURE]:
            (self.root / UNSURE / UNSURE_MARK).touch()
        self.totals.update(folders)
        self.overruled += folders != {*wanted}

    def _find(self, source: str, image: ImageKey, was_placed: bool) -> list[str]:
        among, size = self._anywhere if was_placed else self._in_folders, os.path.getsize(source)
        found = among.take(size, image.digest)
        # The root may hold the inputs too, and an input is not its own copy.
        if was_placed and found and not os.path.islink(found) and os.path.samefile(found, source):
            found = among.take(size, image.digest)
        return [self._relative(found)] if found else []

    @cached_property
    def _in_folders(self) -> Unrecorded:
        """Where a run that kept no record, or the user, may have put an image."""
        return self._unrecorded(self.root / one for one in (*self.folders.values(), UNSURE))

    @cached_property
    def _anywhere(self) -> Unrecorded:
        """Where the user may have moved a file."""
        return self._unrecorded([self.root])

    def _unrecorded(self, folders: Iterable[Path]) -> Unrecorded:
        paths = (path for one in folders if one.is_dir() for path in images_under(str(one)))
        return Unrecorded(one for one in paths if self._relative(one) not in self._record.entries)

    def _relative(self, path: str) -> str:
        return Path(path).relative_to(self.root).as_posix()

    def _holds(self, real_path: str) -> bool:
        return real_path.startswith(os.path.join(self._real_root, ""))


def folders_of_other_images(root: PathLike, pattern: str, paths: Iterable[str]) -> set[str]:
    """Name the folders in `root` that match `pattern`, and hold an image that is not in `paths`."""
    if not (folders := [one for one in Path(root).glob(pattern) if one.is_dir()]):
        return set()
    known = Unrecorded(paths)
    return {
        folder.name
        for folder in folders
        for file in filter(os.path.isfile, images_under(str(folder)))
        if (size := os.path.getsize(file)) and not known.take(size, digest_of(file))
    }


def _folder_names(labels: Collection[str]) -> dict[str, str]:
    """A label from a table can be anything, even "../x". Valid names are served first."""
    names, taken = {}, {UNSURE}
    for label in sorted(labels, key=lambda label: bool(_FORBIDDEN.search(label))):
        spelled = label.encode(errors="surrogateescape")
        if len(spelled) > LONGEST_NAME:
            spelled = spelled[:LONGEST_NAME].decode(errors="ignore").encode()
        safe = _FORBIDDEN.sub("_", os.fsdecode(spelled))
        names[label] = next(one for one in _numbered(safe, "") if one.casefold() not in taken)
        taken.add(names[label].casefold())
    return names


def _numbered(stem: str, suffix: str) -> Iterator[str]:
    yield stem + suffix
    yield from (f"{stem}-{number}{suffix}" for number in itertools.count(2))


def _with_folder(path: str) -> str:
    return "/".join(path.split(os.sep)[-2:])


def _folder_of(file: str) -> str:
    return file.rpartition("/")[0]
