"""The mark by which imagerec knows the pictures and pages that it wrote."""

import os
import re

from imagerec.runtime.files import PathLike, start_of

# In a PNG's text chunk, in a GIF's comment, or in a page's <meta> element.
_MARK = re.compile(rb'(?:tEXtSoftware\0|!\xfe.|"generator" content=")imagerec \(([a-z ]+)\)', re.S)


def mark(purpose: str) -> str:
    return f"imagerec ({purpose})"


def marked_purpose(path: PathLike) -> str | None:
    found = _MARK.search(start_of(path))
    return found[1].decode() if found else None


def is_own_picture(path: PathLike) -> bool:
    """Is it a heat map or a sheet that imagerec drew, and so no part of the user's data?"""
    return os.fspath(path).lower().endswith((".png", ".gif")) and bool(marked_purpose(path))
