"""An `.npz` file of plain arrays and one JSON string, read without trusting it."""

import json
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO

import numpy as np

from imagerec.checkpoint.migrations import FORMAT_VERSION, MIGRATIONS, Metadata
from imagerec.errors import ImagerecError
from imagerec.runtime.backend import Array
from imagerec.runtime.files import reading

_MOST_INFLATION = 50  # Weights barely compress, so an archive that claims more is not one of ours.


def write_archive(
    file: IO[bytes], kind: str, metadata: Metadata, arrays: Mapping[str, Array]
) -> None:
    header = {"format": "imagerec", "version": FORMAT_VERSION, "kind": kind}
    text = np.array(json.dumps(header | metadata))
    np.savez(file, allow_pickle=False, metadata=text, **arrays)


def read_archive(path: Path, *kinds: str) -> tuple[Metadata, dict[str, Array]]:
    """Return a file's metadata, in the current format, and its arrays."""
    foreign = ImagerecError(f"{path} is not an imagerec checkpoint. 'imagerec train' writes one.")
    try:
        with reading(path) as file:
            if file.read(2) not in (b"PK", b""):
                raise foreign
            with zipfile.ZipFile(file) as archive:
                members = archive.infolist()
                if "metadata.npy" not in archive.namelist():
                    raise foreign
                if sum(one.file_size for one in members) > _MOST_INFLATION * path.stat().st_size:
                    raise ValueError("it claims far more data than it holds")
                arrays = {one.filename[:-4]: _read_array(archive, one) for one in members}
        metadata = json.loads(arrays.pop("metadata").item())
    except (FileNotFoundError, PermissionError, IsADirectoryError, NotADirectoryError) as error:
        raise ImagerecError(
            f"Cannot read the checkpoint {path}: {error.strerror}."
            " Run 'imagerec train' or 'imagerec pretrain' first, or name another file."
        ) from None
    except ImagerecError:
        raise
    except Exception as error:  # zipfile, zlib and NumPy each have exceptions of their own.
        raise damaged(path, error) from None

    if not isinstance(metadata, dict) or metadata.get("format") != "imagerec":
        raise foreign
    stored_version = _version(path, metadata)
    if metadata.get("kind") not in kinds:
        raise ImagerecError(f"{path} is of the kind '{metadata.get('kind')}', not '{kinds[0]}'.")
    try:
        for version in range(stored_version, FORMAT_VERSION):
            MIGRATIONS[version](metadata, arrays)
    except (KeyError, TypeError, ValueError, AttributeError, SyntaxError) as error:
        raise damaged(path, error) from None
    return metadata, arrays


def _version(path: Path, metadata: Metadata) -> int:
    version = metadata.get("version")
    if type(version) is not int or version < min(MIGRATIONS):
        raise damaged(path, ValueError(f"no release wrote format version {version!r}"))
    if version > FORMAT_VERSION:
        raise ImagerecError(
            f"{path} has format version {version}, newer than the {FORMAT_VERSION} that this"
            " imagerec reads. Upgrade imagerec."
        )
    return version


def damaged(path: Path, error: Exception) -> ImagerecError:
    cause = f"{error} is missing" if isinstance(error, KeyError) else error
    return ImagerecError(f"{path} is damaged: {cause}. Restore it from a copy, or train again.")


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Array:
    """Unlike `numpy.load`, allocate what the file holds and not what its header claims."""
    with archive.open(member) as file:
        np.lib.format.read_magic(file)
        shape, fortran_order, dtype = np.lib.format.read_array_header_1_0(file)
        data = file.read()
    if dtype.hasobject or math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{member.filename} is not the plain array that its header describes")
    return np.frombuffer(data, dtype).reshape(shape, order="F" if fortran_order else "C")
