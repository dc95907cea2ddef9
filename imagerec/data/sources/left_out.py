"""Files that are not read, and why: excluded ones, archives and DICOM files."""

import os
from collections.abc import Iterable
from fnmatch import fnmatchcase

from imagerec.data.sources.layout import Note, Request
from imagerec.data.sources.walk import Folder, class_name
from imagerec.errors import ImagerecError, counted, some_of
from imagerec.runtime.limits import MAX_UNREADABLE_SHARE

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz", ".tar.zst", ".7z", ".rar")
_DICOM = (".dcm", ".DCM", ".dicom")
_CONVERT_DICOM = "Convert DICOM to 16-bit PNG or TIFF first, for example with dcm2pnm or pydicom."


class Exclusions:
    """`--exclude` takes a name or a path in the data folder, and either may be a glob."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.patterns = {os.path.normpath(class_name(one)) for one in request.layout.exclude}
        self.matches: list[str] = []
        self.unused = set(self.patterns)
        self.top = Folder(request.data, self._is_excluded if self.patterns else None)

    def _is_excluded(self, path: str) -> bool:
        within = class_name(path.removeprefix(self.request.data).lstrip(os.sep))
        names = os.path.basename(within), within, os.path.normpath(class_name(path))
        fitting = {one for one in self.patterns if _fits(one, *names)}
        if fitting:
            self.matches.append(within)
            self.unused -= fitting
        return bool(fitting)

    def report(self) -> None:
        """Tell what has been excluded since the last report."""
        if self.matches:
            self.request.note(f"Leaving out {some_of(self.matches, 4)}, as --exclude asks.")
        if self.unused and self.request.layout.insists_on("exclude"):
            self.request.note(f"--exclude {some_of(sorted(self.unused))} has matched nothing.")
        self.matches, self.unused = [], set()


def _fits(pattern: str, name: str, *paths: str) -> bool:
    texts = paths if os.sep in pattern else [name]
    return any(text == pattern or fnmatchcase(text, pattern) for text in texts)


def why_not_an_image(path: str) -> str | None:
    """Name the cause and the fix, if a file is an archive or a DICOM file."""
    if path.lower().endswith(_ARCHIVES):
        return f"{path} is an archive, which is not read. Unpack it first."
    if path.endswith(_DICOM) or _has_dicom_header(path):
        return f"{path} is a DICOM file, which is not read. {_CONVERT_DICOM}"
    return None


def _has_dicom_header(path: str) -> bool:
    """Scanners often give their files no suffix."""
    if not (os.path.isfile(path) and os.access(path, os.R_OK)):
        return False
    with open(path, "rb") as file:
        return file.read(132)[128:] == b"DICM"


def explain_emptiness(folder: Folder) -> str | None:
    """Say why a folder gives no images, if its files show a cause."""
    files = (path for below in folder.walk() for path in _telling_files(below))
    return next(filter(None, map(why_not_an_image, files)), None)


def _telling_files(folder: Folder) -> list[str]:
    others = folder.contents.other_files
    return [*_archives([folder]), *others[:3], *others[-1:]]


def _archives(folders: Iterable[Folder]) -> list[str]:
    files = (path for folder in folders for path in folder.contents.other_files)
    return [path for path in files if path.lower().endswith(_ARCHIVES)]


def note_archives(folders: Iterable[Folder], note: Note) -> None:
    if archives := _archives(folders):
        note(f"Archives are not read. To use {some_of(archives, 3)}, unpack it first.")


def note_loose_images(folders: Iterable[Folder], note: Note) -> None:
    for folder in folders:
        if loose := [os.path.basename(path) for path in folder.contents.images]:
            outside = f"{counted(len(loose), 'image')} outside the class folders"
            note(f"Leaving out {outside} of {folder.path}: {some_of(loose, 3)}.")


def note_hidden(parent: Folder, note: Note) -> None:
    folders = (Folder(path) for path in parent.contents.hidden if os.access(path, os.R_OK))
    if hidden := [one.path for one in folders if os.path.isdir(one.path) and one.contents.images]:
        note(f"Leaving out {some_of(hidden, 4)}: a name that starts with a dot is hidden.")


def dicom_files(paths: list[str], note: Note) -> set[str]:
    """Name all DICOM files in one line, where decoding would give each a line of its own."""
    found = [path for path in paths if path.endswith(_DICOM)]
    if found:
        problem = f"Cannot read {counted(len(found), 'DICOM file')}, such as {found[0]}."
        if len(found) > MAX_UNREADABLE_SHARE * len(paths):
            raise ImagerecError(f"{problem} {_CONVERT_DICOM}")
        note(f"{problem} {_CONVERT_DICOM}")
    return set(found)
