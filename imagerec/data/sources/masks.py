"""Finds segmentation masks: two-valued images that are named like a photo of the same shape."""

import os
import re
from bisect import bisect
from collections import defaultdict

import numpy as np

from imagerec.data.images.formats import Unreadable
from imagerec.data.sources.layout import Request
from imagerec.data.sources.split_names import is_packaging, split_in_path, split_name
from imagerec.data.sources.walk import Folder

_MASK_WORDS = ("mask", "seg", "label", "annot", "truth", "trimap", "gt")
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
    """Spare a large, flat folder the full search. Its `paths` are sorted."""
    if len(paths) < 2 or (folder := os.path.dirname(paths[0])) != os.path.dirname(paths[-1]):
        return len(paths) > 1
    skip = len(folder)
    names = ("\0".join([path[skip:] for path in paths]) + "\0").lower()
    if any(word in names for word in _MASK_WORDS):
        return True
    for path in paths[:: max(1, len(paths) // 32)]:
        for start in (os.path.splitext(path)[0] + separator for separator in "-_ "):
            place = bisect(paths, start)
            if place < len(paths) and paths[place].startswith(start):
                return True
    has_one_suffix = names.count(os.path.splitext(paths[0])[1] + "\0") == len(paths)
    return not has_one_suffix and len({path.rpartition(".")[0] for path in paths}) < len(paths)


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
    suspects = set() if request.layout.keep_masks else _suspects(parent.filled)
    if not suspects:
        return
    # Of two folders that are both suspects, either may hold the photos.
    are_both = len(suspects) == len(parent.filled) == 2
    others = [one for one in parent.filled if one not in suspects]
    photos = _by_stem(_readable(parent, others))
    for folder in [one for one in parent.filled if one in suspects]:
        if are_both:
            photos = _by_stem(
                _readable(parent, [one for one in parent.filled if one is not folder])
            )
        paths = _readable(parent, [folder]) if photos else []
        twins = ((path, _photo_named_like(path, photos)) for path in paths)
        if len(masks_of([(mask, photo) for mask, photo in twins if photo])) > len(paths) / 2:
            parent.leave_out(folder)
            request.note(
                f"Leaving out {folder.path}, which holds two-valued twins of the photos."
                " If they are not masks, add --keep-masks."
            )


def _suspects(folders: list[Folder]) -> set[Folder]:
    """Go by names. That two classes both count their files from 1 suggests nothing."""
    free = [one for one in folders if not split_name(one.name)]
    if named := {one for one in free if any(word in one.name.lower() for word in _MASK_WORDS)}:
        return named if len(folders) > 1 else set()
    if not len(free) == len(folders) == 2:
        return set()
    first, second = ([_stem(path) for path in one.contents.images[:3]] for one in folders)
    are_twins = first == second and not all(map(str.isdigit, first))
    return set(folders) if are_twins or any(is_packaging(one.name) for one in folders) else set()


def _readable(parent: Folder, folders: list[Folder]) -> list[str]:
    """Return the images that training may open, which are all but those of the test split."""
    below = (one for folder in folders for one in folder.walk())
    kept = (one for one in below if split_in_path(one.path[len(parent.path) :] + "/") != "test")
    return [path for folder in kept for path in folder.contents.images]


def _by_stem(paths: list[str]) -> dict[str, str]:
    return {_stem(path): path for path in paths}


def _photo_named_like(mask: str, photos: dict[str, str]) -> str | None:
    return photos.get(stem := _stem(mask)) or photos.get(_LAST_WORD.sub("", stem))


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
