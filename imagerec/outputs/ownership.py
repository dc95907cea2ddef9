"""The one rule for outputs, which every command applies before its work starts.

An output replaces only an empty file, or one that imagerec wrote for the same purpose.
`overwrite` lifts that, but never lets it replace an input or enter a class folder.
"""

import os
from collections.abc import Collection, Iterable
from pathlib import Path

from imagerec.errors import ImagerecError, SettingsError
from imagerec.outputs.class_folders import class_folder_around, image_folder_within
from imagerec.outputs.purposes import Purpose
from imagerec.runtime.files import PathLike


def output_path(
    path: PathLike,
    purpose: Purpose,
    option: str,
    overwrite: bool,
    inputs: Iterable[object] = (),
    classes: Collection[str] = (),
) -> Path:
    """Return the path, with its folder made, or raise an error that names `option`.

    `inputs` are the files and folders that the command reads, and `classes` are its model's.
    """
    path, read = Path(path), paths_among(inputs)
    if purpose.suffixes and path.suffix.lower() not in purpose.suffixes:
        endings = " or ".join(purpose.suffixes)
        raise SettingsError(f"{option} takes a name that ends in {endings}, not {path}.")
    if is_among(path, read):
        raise ImagerecError(f"{path} is an input. Choose another {option}.")
    refuse_class_folder(path, option, filter(os.path.isdir, read), classes, purpose.is_picture)
    refuse_foreign(path, purpose, option, overwrite)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise unwritable(path, error.strerror, option) from None
    if not os.access(path.parent, os.W_OK):
        raise unwritable(path, "its folder is read-only", option)
    return path


def refuse_foreign(path: Path, purpose: Purpose, option: str, overwrite: bool) -> None:
    if not os.path.exists(path):
        return
    if not (path.is_file() and os.access(path, os.W_OK)):
        raise unwritable(path, "it is not a writable file", option)
    if not overwrite and path.stat().st_size and not purpose.owns(path):
        raise ImagerecError(
            f"{path} exists, and is no {purpose.name} that imagerec wrote."
            f" Choose another {option}, or pass --overwrite to replace it."
        )


def refuse_class_folder(
    path: Path,
    option: str,
    data: Iterable[Path] = (),
    classes: Collection[str] = (),
    is_picture: bool = False,
) -> None:
    """Judge the place both as it is typed and as its links lead."""
    data, known = list(data), frozenset(classes)
    shown = path.parent if path.name.startswith(".") else path  # A sorted folder's hidden record.
    for locate in (os.path.abspath, os.path.realpath):
        folder = Path(locate(path)).parent
        within = (image_folder_within(Path(locate(one)), folder, is_picture) for one in data)
        if found := next(filter(None, within), None):
            raise ImagerecError(
                f"{path} is inside the data folder, in {found}, which is for your images alone."
                f" Choose another {option}."
            )
        if found := class_folder_around(folder, known, is_picture):
            raise ImagerecError(
                f"{shown} would be in the class folder {found}, where imagerec never writes."
                f" Choose another {option}."
            )


def is_inside(data: PathLike, folder: PathLike) -> bool:
    """Would a listing of the data enter the folder? It passes over hidden ones."""
    root, place = Path(data).resolve(), Path(folder).resolve()
    return place.is_relative_to(root) and not "".join(place.relative_to(root).parts).startswith(".")


def refuse_inside(data: PathLike, folder: PathLike, option: str) -> None:
    if is_inside(data, folder):
        raise ImagerecError(
            f"{folder} is inside the data folder {data}, and would be read as data."
            f" Choose another {option}."
        )


def paths_among(inputs: Iterable[object]) -> list[Path]:
    """Leave out inputs that are absent or already in memory."""
    return [Path(one) for one in inputs if isinstance(one, str | os.PathLike)]


def is_among(path: Path, others: Iterable[Path]) -> bool:
    return os.path.isfile(path) and any(map(path.samefile, filter(os.path.isfile, others)))


def unwritable(path: Path, cause: str | None, option: str) -> ImagerecError:
    return ImagerecError(f"Cannot write {path}: {cause}. Choose another {option}.")
