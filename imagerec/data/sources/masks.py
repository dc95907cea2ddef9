"""Finds segmentation masks: two-valued images that are named like a photo of the same shape."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from imagerec.data.images.formats import Unreadable
from imagerec.data.sources.layout import Request
from imagerec.data.sources.split_names import is_packaging, split_in_path, split_name
from imagerec.data.sources.walk import Folder

MASK_NAME = re.compile(r"(?i)mask|seg|label|annot|truth|trimap|(?<![a-z])gt(?![a-z])")
SAMPLE = 4  # So many pairs speak for all pairs that are named in the same way.
# A word that ends or starts a name, as in 7_mask, 7_mask_2 and mask_7.
_LAST_WORD = re.compile(r"[-_. ]([^\W\d_]+)(?:[-_]?\d\d?)?$")
_FIRST_WORD = re.compile(r"([^\W\d_]+)[-_. ]")

Role = tuple[str, str, str]  # What sets a file apart from its twin: its folder, word and suffix.


def masks_among(paths: list[str]) -> set[str]:
    """Open no file unless it has a twin by name."""
    if not _may_have_twins(paths):
        return set()
    twins: dict[str, list[tuple[Role, str]]] = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition(os.sep)
        stem, _, suffix = name.rpartition(".")
        twins[stem].append(((folder, "", suffix), path))
        if word := _LAST_WORD.search(stem):
            twins[stem[: word.start()]].append(((folder, word[1], suffix), path))
        if word := _FIRST_WORD.match(stem):
            twins[stem[word.end() :]].append(((folder, word[1], suffix), path))
    pairs: dict[Role, list[tuple[str, str]]] = defaultdict(list)
    for files in twins.values():
        for place, (role, path) in enumerate(files if len(files) > 1 else []):
            pairs[_without_numbers(role)].append((path, _partner(files, place)))
    return {mask for alike in pairs.values() for mask in masks_of(alike)}


def _may_have_twins(paths: list[str]) -> bool:
    """Files in one folder whose names differ only in their digits have no twins."""
    if len(paths) < 2 or os.path.dirname(paths[0]) != os.path.dirname(paths[-1]):
        return len(paths) > 1
    shapes = os.fsencode("\0".join(paths)).translate(None, b"0123456789").split(b"\0")
    return shapes.count(shapes[0]) < len(shapes)


def _without_numbers(role: Role) -> Role:
    """patient1/masks and patient2/masks play the same role."""
    return re.sub(r"\d+(?=[/\\])", "", role[0]), role[1], role[2]


def _partner(files: list[tuple[Role, str]], place: int) -> str:
    """Of the nearest few twins, prefer one in the same folder, and then the shortest name."""
    (folder, *_), path = files[place]
    near = (twin for twin in files[max(0, place - 3) : place + 4] if twin[1] != path)
    return min(near, key=lambda twin: (twin[0][0] != folder, len(twin[1])), default=files[place])[1]


def masks_of(pairs: list[tuple[str, str]]) -> list[str]:
    """Return the first file of each pair in which it is the mask of the second."""
    sample = pairs[:: max(1, len(pairs) // SAMPLE)][:SAMPLE]
    verdicts = [_is_mask_of(*pair) for pair in sample]
    if all(verdicts) or not any(verdicts):
        return [mask for mask, _ in pairs] if any(verdicts) else []
    return [mask for mask, photo in pairs if _is_mask_of(mask, photo)]


def leave_out_mask_folders(parent: Folder, request: Request) -> None:
    """Find a folder of masks beside the photos' folders, as in images/ and masks/."""
    if request.layout.keep_masks or len(parent.filled) < 2:
        return
    for folder in [one for one in parent.filled if _may_hold_masks(one, parent)]:
        paths = _readable(parent, [folder])
        photos = _readable(parent, [one for one in parent.filled if one is not folder])
        if len(masks_of(_pairs_by_name(paths, photos))) > len(paths) / 2:
            parent.leave_out(folder)
            request.note(
                f"Leaving out {folder.path}, which holds two-valued twins of the photos."
                " If they are not masks, add --keep-masks."
            )


def _may_hold_masks(folder: Folder, parent: Folder) -> bool:
    """Go by names. That two classes both count their files from 1 suggests nothing."""
    if split_name(folder.name):
        return False
    if MASK_NAME.search(folder.name) or len(parent.filled) != 2:
        return bool(MASK_NAME.search(folder.name))
    [other] = (one for one in parent.filled if one is not folder)
    if split_name(other.name) or is_packaging(other.name):
        return not split_name(other.name)
    first, other_first = (
        [_stem(path) for path in one.contents.images[:3]] for one in (folder, other)
    )
    return first == other_first and not all(map(str.isdigit, first))


def _readable(parent: Folder, folders: list[Folder]) -> list[str]:
    """Return the images that training may open, which are all but those of the test split."""
    below = (one for folder in folders for one in folder.walk())
    kept = (one for one in below if split_in_path(one.path[len(parent.path) :] + "/") != "test")
    return [path for folder in kept for path in folder.contents.images]


def _pairs_by_name(masks: Iterable[str], photos: Iterable[str]) -> list[tuple[str, str]]:
    named = {_stem(path): path for path in photos}
    stems = ((path, _stem(path)) for path in masks)
    twins = ((path, named.get(stem) or named.get(_LAST_WORD.sub("", stem))) for path, stem in stems)
    return [(mask, photo) for mask, photo in twins if photo]


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _is_mask_of(mask: str, photo: str) -> bool:
    try:
        mask_shape, mask_levels, mask_extremes = _levels(mask)
        if mask_extremes < 0.97:  # JPEG and smooth resizing blur the edges of a mask.
            return False
        shape, _, extremes = _levels(photo)
    except Unreadable:
        return False
    is_photo = extremes < (0.97 if mask_levels <= 2 else 0.8)
    return is_photo and abs(mask_shape / shape - 1) < 0.02


def _levels(path: str) -> tuple[float, int, float]:
    """Return the aspect ratio, the number of levels, and the share of pixels near either end."""
    from imagerec.data.images.decode import decode

    picture = decode(path, 256)
    step = max(1, min(picture.pixels.shape[:2]) // 256)
    grey = np.nan_to_num(picture.pixels[::step, ::step].sum(axis=2, dtype=np.float64))
    low, high = grey.min(), grey.max()
    at_ends = np.minimum(grey - low, high - grey) <= (high - low) / 8
    return picture.size[0] / picture.size[1], len(np.unique(grey)), float(at_ends.mean())
