"""Reads from a file's name which picture it is an augmented copy of."""

import os
import re
from collections import Counter

from imagerec.data.sources.listing import Listing
from imagerec.data.splits.clusters import LARGEST

_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|rot(?:ated?|ation)?|mirror(?:ed)?|\d+deg|copy"
    r"|[hv]?flip(?:ped)?(?:[_-]?(?:lr|tb|ud|h|v))?)(?:[ _-]*\(?\d+\)?)?"
)
_COPY = re.compile(
    r"(.+?)(?:_[a-z]{3,4})?\.rf\.\w+.*"  # Roboflow: x_jpg.rf.HASH
    r"|.*_original_(.+)\.\w+_[0-9a-f-]{36}"  # Augmentor: cat_original_x.jpg_UUID
    rf"|(.+?)(?:[ _-]+{_CHANGE})+"  # x_aug_3, x_rot90_flip, x - Copy (2)
    rf"|(?:{_CHANGE}[_-])+(.+)"  # aug_3_x
)
_SIGNS = (".rf.", "_original_", "aug", "rot", "mirror", "deg", "copy", "flip")


def original_names(listing: Listing) -> list[str]:
    """Name the original of each copy, and of each original that has one. Other images get "".

    The class is part of the name, since every class folder may have its own 1.jpg.
    """
    text = "".join(listing.paths).lower()
    if not any(sign in text for sign in _SIGNS):  # This spares most listings the slower search.
        return []
    names, copied = [], set()
    for path, label in zip(listing.paths, listing.labels or [""] * len(listing.paths), strict=True):
        stem = os.path.splitext(os.path.basename(path))[0].lower()
        match = _COPY.fullmatch(stem)
        names.append(f"{label}/{match[match.lastindex or 0] if match else stem}")
        if match:
            copied.add(names[-1])
    sizes = Counter(names)  # Too many with one name, as in cat_aug_1 to cat_aug_900, are no copies.
    return [name if name in copied and sizes[name] <= LARGEST else "" for name in names]
