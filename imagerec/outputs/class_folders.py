"""Tells whether a place is in a class folder, with or without knowing the data folder."""

import os
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.images.formats import is_meant_as_image
from imagerec.data.sources.listing import SPLIT_NAMES
from imagerec.data.sources.walk import class_name, holds_images
from imagerec.models.classifier import Classifier
from imagerec.runtime.marks import is_own_picture

SAMPLED_ENTRIES = 32  # Of each folder, so that the answer takes no longer for large data.
FEWEST_IMAGES = 3  # For a folder to pass for a class by its looks alone.


def classes_of(checkpoint: Checkpoint) -> list[str]:
    return checkpoint.model.classes if isinstance(checkpoint.model, Classifier) else []


def class_folder_around(folder: Path, classes: Collection[str], adds_image: bool) -> Path | None:
    """Return the class folder that is `folder` or holds it. `classes` are a model's."""
    above = [folder, *folder.parents]
    named = (one for one in above if _is_named_class(one, classes))
    nearest = next(filter(os.path.isdir, above))
    # Albums look just like classes. To refuse the working folder takes more than looks, unless
    # a picture would join it and there is no model whose classes could speak against them.
    trusts_looks = not nearest.samefile(os.curdir) or (adds_image and not classes)
    return next(named, nearest if _is_unnamed_class(nearest, classes, trusts_looks) else None)


def image_folder_within(data: Path, folder: Path, adds_image: bool) -> Path | None:
    """Return the part of `data` that holds `folder`, if its images are read as data.

    The data folder and its splits are free, since they hold class folders. A picture may not
    start a new class there, or join the images of a flat folder.
    """
    if not folder.is_relative_to(data):
        return None
    for name in folder.relative_to(data).parts:
        data /= name
        if name.startswith("."):
            return None
        if name.lower() not in SPLIT_NAMES or _is_mostly_images(data):
            return data if adds_image or (data.is_dir() and holds_images(str(data))) else None
    return data if adds_image and _is_mostly_images(data) else None


def _is_named_class(folder: Path, classes: Collection[str]) -> bool:
    """A project's folder may share a class's name, so the name alone does not settle it."""
    if class_name(folder.name) not in classes:
        return False
    return _is_mostly_images(folder) or _is_beside_class(folder, classes)


def _is_unnamed_class(folder: Path, classes: Collection[str], trusts_looks: bool) -> bool:
    """Is it one of several folders, side by side, that all consist of images?"""
    if folder.name.lower() in SPLIT_NAMES or not _is_mostly_images(folder, FEWEST_IMAGES):
        return False
    filled = list(filter(_sample, _beside(folder)))
    is_among_its_like = bool(filled) and all(map(_is_mostly_images, filled))
    is_in_split = folder.parent.name.lower() in SPLIT_NAMES
    return is_among_its_like and (trusts_looks or is_in_split or _is_beside_class(folder, classes))


def _is_beside_class(folder: Path, classes: Collection[str]) -> bool:
    named = (one for one in _beside(folder) if class_name(one.name) in classes)
    return any(one.is_dir() and holds_images(str(one)) for one in named)


def _beside(folder: Path) -> list[Path]:
    return [Path(one) for one in _sample(folder.parent) if one.name != folder.name]


def _is_mostly_images(folder: Path, fewest: int = 1) -> bool:
    entries = [one for one in _sample(folder) if not is_own_picture(one)]
    images = sum(map(is_meant_as_image, entries))
    return images >= fewest and images > len(entries) / 2


def _sample(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as found:
            return list(islice((one for one in found if one.name[0] != "."), SAMPLED_ENTRIES))
    except OSError:  # It is a file, or absent, or private.
        return []
