"""What each output is for, and how a file shows that imagerec wrote it for that purpose."""

import re
import zipfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from imagerec.runtime.files import start_of
from imagerec.runtime.marks import mark, marked_purpose

UNKNOWN_KIND = "unknown"  # Of a checkpoint that is too damaged to tell.


class Purpose(NamedTuple):
    name: str
    suffixes: tuple[str, ...]  # Empty if any name will do.
    is_shown_by: Callable[[Path], bool]  # For a file that has no mark.

    @property
    def mark(self) -> str:
        return mark(self.name)

    @property
    def is_picture(self) -> bool:
        return ".png" in self.suffixes

    def owns(self, path: Path) -> bool:
        marked = marked_purpose(path)
        return marked == self.name if marked else self.is_shown_by(path)


def checkpoint_kind(path: Path) -> str | None:
    """Read the kind from the first bytes, which a truncated checkpoint still has."""
    start, members = start_of(path), _members(path)
    if start[30:42] == b"metadata.npy":  # A zip file names its first member here.
        header = rb'\{"format": "imagerec", "version": \d+, "kind": "([a-z ]+)"'
        if found := re.search(header, start.replace(b"\0", b"")):  # NumPy stores text as UTF-32.
            return found[1].decode()
        if not members and len(start) < 512:
            return UNKNOWN_KIND
    return UNKNOWN_KIND if {"metadata.npy", "train_hashes.npy"} <= members else None


def _members(path: Path) -> set[str]:
    try:
        with zipfile.ZipFile(path) as archive:
            return set(archive.namelist())
    except OSError, ValueError, NotImplementedError, zipfile.BadZipFile:
        return set()


def _is_checkpoint(kinds: tuple[str, ...], path: Path) -> bool:
    return checkpoint_kind(path) in (*kinds, UNKNOWN_KIND)


def _starts_with(pattern: str, path: Path) -> bool:
    return re.match(pattern.encode(), start_of(path, 1 << 20), re.DOTALL) is not None


def _is_features(path: Path) -> bool:
    is_table = _starts_with(r"path,f0(,f\d+)*\r?\n", path)
    return is_table or _members(path) == {"paths.npy", "features.npy"}


# Version 0.2.0 marked no page or picture, but each has a layout of its own.


def _is_unmarked_page(title: str, path: Path) -> bool:
    policy = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
    return _starts_with(f'<!doctype html>.{{,300}}"{policy}">\\s+<title>{title} ', path)


def _is_unmarked_heat_map(path: Path) -> bool:
    """Matplotlib drew it 990 pixels wide, at 4,331 pixels a metre."""
    start = start_of(path)
    signs = b"IHDR" + (990).to_bytes(4), b"Software\0Matplotlib", b"pHYs" + (4331).to_bytes(4)
    return all(sign in start for sign in signs)


def _is_unmarked_sheet(path: Path) -> bool:
    from imagerec.report.mosaic import is_sheet

    return is_sheet(path)


CLASSIFIER = Purpose("classifier", (), partial(_is_checkpoint, ("classifier",)))
GENERATOR = Purpose("generative model", (), partial(_is_checkpoint, ("generator",)))
EARLIER_MODEL = Purpose("checkpoint", (), partial(_is_checkpoint, ("classifier", "generator")))
UNFINISHED_RUN = Purpose("unfinished run", (), partial(_is_checkpoint, ("unfinished run",)))
FEATURES = Purpose("table of features", (".npz", ".csv"), _is_features)
MISTAKES = Purpose(
    "list of mistakes", (".csv",), partial(_starts_with, r"path,label,predicted,probability\r?\n")
)
# An ONNX file starts with its format's version and then its producer's name.
EXPORT = Purpose("ONNX model", (".onnx",), partial(_starts_with, "\x08.\x12\x08imagerec"))
EVALUATION_PAGE = Purpose(
    "evaluation page", (".html",), partial(_is_unmarked_page, "Evaluation on")
)
AUDIT_PAGE = Purpose("audit page", (".html",), partial(_is_unmarked_page, "Audit of"))
HEAT_MAP = Purpose("heat map", (".png",), _is_unmarked_heat_map)
FILTERS = Purpose("sheet of filters", (".png",), _is_unmarked_sheet)
SAMPLES = Purpose("sheet of samples", (".png", ".gif"), _is_unmarked_sheet)
