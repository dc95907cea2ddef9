"""Finds the `--group` rule that the data suggests, when the user gave none."""

import os
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from imagerec.data.sources.listing import SPLIT_NAMES, Listing, Note
from imagerec.data.splits.groups import group_names
from imagerec.data.splits.thumbnails import content_order, squared_distances
from imagerec.errors import counted
from imagerec.runtime.backend import Array

LEAST_GROUPS = 6
A_FEW = 20  # Images to a value, on average.
NEAR_IDENTICAL = 0.6  # The distance within a subfolder, over that to the nearest image outside it.
_SAMPLE, _AMONG = 256, 1 << 14

# Headings come in lower case, without spaces or underscores.
_SUBJECTS = (
    "(patient|subject|participant|person|donor|animal|individual|plant|lesion|specimen|sample|slide"
    "|case|study|series|scan|video|clip|sequence|scene|session|part|serial|object|wafer|writer)"
)
_NAMES_A_SUBJECT = re.compile(f"{_SUBJECTS}|.*{_SUBJECTS}(u?id|no|nr|num|number|name|code|key)")
_DESCRIBES = re.compile(
    "label|class|categor|target|tag|type|kind|species|breed|variety|diagnos|grade|colou?r|caption"
    "|annotat|review|split|fold$|width|height|size|weight|score|count|^(patient)?age"
)


def likely_rule(listing: Listing, note: Note) -> str | None:
    """Return the rule that a table's columns or the file names suggest, and announce it."""
    if any(group_names(listing, None)):
        return "column:group"
    labels, columns = listing.labels, listing.columns
    candidates = [name for name in columns if _is_identifier(name, columns[name], labels)]
    if candidates:  # The coarsest holds the others: a patient has studies, and a study has series.
        best = min(
            candidates,
            key=lambda name: (not _NAMES_A_SUBJECT.fullmatch(name), len(set(columns[name]))),
        )
        reason = f"images with the same value in the column {best}"
        return _announce(f"column:{best}", columns[best], reason, note)
    names = group_names(listing, "original")
    if _pairs(filter(None, names)) and _can_be_split(names, labels):
        return _announce("original", names, "copies that are named after one original", note)
    return None


def subfolder_rule(
    listing: Listing, paths: Sequence[str], thumbnails: Array, note: Note
) -> str | None:
    """Return "subfolder" if each holds near-identical frames. The thumbnails are of `paths`."""
    if not any(_is_in_subfolder(listing, place) for place in range(0, len(listing.paths), 16)):
        return None
    names = group_names(listing, "subfolder")
    folders = list(zip(listing.labels or names, names, strict=True))
    distinct = {folder for folder in folders if folder[1]}
    # Names that start afresh in each class would also match other frames in the test split.
    restart = len({name for _, name in distinct}) < len(distinct)
    if restart and os.path.basename(os.path.abspath(listing.folder)).lower() in SPLIT_NAMES:
        return None
    if len(distinct) < LEAST_GROUPS or not _can_be_split(names, listing.labels):
        return None

    numbers = {folder: number for number, folder in enumerate(distinct, 1)}
    number_of = dict(zip(listing.paths, (numbers.get(one, 0) for one in folders), strict=True))
    among = content_order(thumbnails)[:_AMONG]
    owners = np.array([number_of[paths[place]] for place in among.tolist()], np.intp)
    sample, rows = np.flatnonzero(owners)[:_SAMPLE], thumbnails[among].astype(np.float32)
    squares = squared_distances(rows[sample], rows)
    squares[np.arange(len(sample)), sample] = np.inf
    is_own = owners[sample, None] == owners
    within, outside = (squares.min(1, where=mask, initial=np.inf) for mask in (is_own, ~is_own))
    if np.count_nonzero(within < NEAR_IDENTICAL**2 * outside) <= len(sample) / 2:
        return None
    return _announce("subfolder", names, "the near-identical frames of each subfolder", note)


def _is_in_subfolder(listing: Listing, place: int) -> bool:
    home = listing.homes[place] if listing.homes else listing.folder
    return os.sep in listing.paths[place].removeprefix(home).lstrip(os.sep)


def _is_identifier(heading: str, values: list[str], labels: list[str]) -> bool:
    """Tell a column such as patient_id from one such as age, whose values repeat by chance."""
    sizes = Counter(filter(None, values))
    shared = sum(size for size in sizes.values() if size > 1)
    if len(sizes) < LEAST_GROUPS or not shared or not _can_be_split(values, labels):
        return False
    if _NAMES_A_SUBJECT.fullmatch(heading):
        return True
    if _DESCRIBES.search(heading) or sizes.total() > A_FEW * len(sizes):
        return False
    if heading.endswith("id"):
        return True
    # Under any other heading, images that share a value must share a label far beyond chance.
    agreeing = _pairs(one for one in zip(values, labels, strict=False) if one[0])
    pairs, chance = _pairs(sizes.elements()), _pairs(labels) / _pairs([0] * len(values))
    is_beyond_chance = chance ** (shared - sum(size > 1 for size in sizes.values())) < 1e-3
    return (
        is_beyond_chance
        and shared > len(values) / 2
        and pairs - agreeing < (1 - chance) * pairs / 10
    )


def _can_be_split(names: list[str], labels: list[str]) -> bool:
    """A group that holds most of its class cannot be held out, and is no likely group."""
    labels = labels or [""] * len(names)
    sizes, cells = Counter(labels), Counter(zip(labels, names, strict=True))
    stuck = (size for (label, name), size in cells.items() if name and size > sizes[label] / 2)
    return sum(stuck) < len(names) / 4


def _pairs(values: Iterable[Hashable]) -> int:
    """Count the pairs of equal values."""
    return sum(count * (count - 1) // 2 for count in Counter(values).values())


def _announce(rule: str, names: list[str], what: str, note: Note) -> str:
    groups = counted(len(set(names) - {""}), "group")
    note(f"Keeping {what} together, in {groups} (--group {rule}). To stop this, pass --group none.")
    return rule
