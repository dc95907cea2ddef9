"""One image, in a file or in memory, to one picture that does not depend on how it was saved."""

import os
import threading
from typing import IO

import numpy as np
from PIL import Image

from imagerec.data.images import pillow, readers
from imagerec.data.images.formats import Unreadable, format_of
from imagerec.data.images.picture import Original, Picture, canonical
from imagerec.runtime.backend import Array
from imagerec.runtime.files import READ_ONLY, stream_of

# An array is (height, width, channels), and bytes are those of an image file.
type ImageInput = (
    str | os.PathLike[str] | Image.Image | Array | bytes | bytearray | memoryview | IO[bytes]
)

_callers_objects = threading.Lock()  # Threads may pass the same open file or lazy PIL image.
_FIRST_READ = 1 << 16


def decode(image: ImageInput, least_side: int) -> Picture:
    """Read a picture, which may be reduced as long as both sides keep `least_side` pixels."""
    return canonical(*read_stored(image, least_side))


def read_stored(image: ImageInput, least_side: int) -> tuple[Array, Original | None]:
    """Return the upright pixels as they are stored and, if they were reduced, their original."""
    if isinstance(image, (str, os.PathLike)):
        format, data = _read_file(image)
        return _decode_bytes(format, data, least_side)
    if isinstance(image, np.ndarray):
        return _as_stored(image), None
    try:
        content = _content(image)
    except (OSError, ValueError) as error:
        raise Unreadable(f"a closed or damaged image ({error})") from None
    if isinstance(content, bytes):
        return _decode_bytes(format_of(content), content, least_side)
    return content, None


def _content(image: Image.Image | bytes | bytearray | memoryview | IO[bytes]) -> bytes | Array:
    """Return the bytes of the image's file if they are at hand, and otherwise its pixels."""
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    with _callers_objects:
        if not isinstance(image, Image.Image):
            return _read_open_file(image)
        if file := pillow.file_behind(image):
            return _read_open_file(file)
        pillow.load(image)
    return pillow.pixels_of(image)


def _as_stored(array: Array) -> Array:
    """Give an array the type that a file would hold its values in."""
    if array.ndim == 2:
        array = array[:, :, None]
    if array.shape[2] in (2, 4):
        array = array.copy()  # What lies under transparency is about to be erased.
    if array.dtype == np.uint8:
        return array
    if array.dtype == np.int64 and array.size and array.min() >= 0 and array.max() < 1 << 16:
        return array.astype(np.uint16)
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _read_open_file(file: IO[bytes]) -> bytes:
    """Read from the start, as Pillow does, and leave the position where it was."""
    position = file.tell()
    file.seek(0)
    data = file.read()
    file.seek(position)
    return data


def _decode_bytes(format: str, data: bytes, least_side: int) -> tuple[Array, Original | None]:
    original = None
    try:
        if format == "PNG":
            pixels = readers.read_png(data)
        elif format == "JPEG":
            pixels, original = readers.read_jpeg(data, least_side)
        elif format == "TIFF":
            from imagerec.data.images.tiff import read_tiff

            pixels = read_tiff(data)
        elif format == "PNM":
            pixels = readers.read_pnm(data)
        else:
            pixels = pillow.read(format, data)
    except Unreadable, ImportError, MemoryError:
        raise
    except Exception as error:  # Each library has exceptions of its own for damaged files.
        raise Unreadable(f"a truncated or damaged {format} ({str(error).strip()})") from None
    return pixels, original


def _read_file(path: str | os.PathLike[str]) -> tuple[str, bytes]:
    """Read by descriptor, since for a small image `open` costs a third of the decoding."""
    try:
        descriptor = os.open(path, READ_ONLY)
        try:
            data = _read_short_file(descriptor)
            return (format_of(data), data) if data else _read_stream(descriptor)
        finally:
            os.close(descriptor)
    except IsADirectoryError:
        raise Unreadable("a folder that holds no images") from None
    except OSError as error:
        raise Unreadable(str(error.strerror).lower()) from None
    except ValueError:
        raise Unreadable("not a valid path") from None


def _read_short_file(descriptor: int) -> bytes | None:
    """Take one system call. `pread` refuses a pipe, and leaves a long file at its start."""
    try:
        data = os.pread(descriptor, _FIRST_READ, 0)
    except OSError, AttributeError:  # Windows has no `pread`.
        return None
    return data if len(data) < _FIRST_READ else None


def _read_stream(descriptor: int) -> tuple[str, bytes]:
    """Read a long file or a pipe, however slowly its writer fills it."""
    with stream_of(descriptor) as file:
        start = file.read(_FIRST_READ)
        format = format_of(start)  # Before the rest is read: it may be a long video.
        return format, start + file.read()
