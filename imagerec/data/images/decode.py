"""One image, in a file or in memory, to one picture that does not depend on how it was saved."""

import os
import threading
from typing import IO, NamedTuple, TypeAlias

import numpy as np
from PIL import Image
from xxhash import xxh3_64_intdigest

from imagerec.data.images import pillow, readers
from imagerec.data.images.formats import Unreadable, format_of
from imagerec.runtime.backend import Array

# An array is (height, width, channels), and bytes are those of an image file.
ImageInput: TypeAlias = (
    str | os.PathLike[str] | Image.Image | Array | bytes | bytearray | memoryview | IO[bytes]
)

_callers_objects = threading.Lock()  # Threads may pass the same open file or lazy PIL image.
_FIRST_READ = 1 << 16
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class Picture(NamedTuple):
    pixels: Array  # (height, width, 1 or 3), upright, at the file's depth.
    opacity: Array | None  # (height, width, 1), from 0 to 1; None if all is opaque.
    hash: int  # Of the content, whatever the file's name, metadata or the size asked for.
    size: tuple[int, int]  # The width and height before any reduction.


def decode(image: ImageInput, least_side: int) -> Picture:
    """Read a picture, which may be reduced as long as both sides keep `least_side` pixels."""
    if isinstance(image, str | os.PathLike):
        return _decode_bytes(*_read_file(image), least_side)
    if isinstance(image, np.ndarray):
        return _canonical(_as_stored(image), None)
    try:
        content = _content(image)
    except (OSError, ValueError) as error:
        raise Unreadable(f"a closed or damaged image ({error})") from None
    if isinstance(content, bytes):
        return _decode_bytes(format_of(content), content, least_side)
    return _canonical(content, None)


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


def _decode_bytes(format: str, data: bytes, least_side: int) -> Picture:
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
    except (Unreadable, ImportError, MemoryError):
        raise
    except Exception as error:  # Each library has exceptions of its own for damaged files.
        raise Unreadable(f"a truncated or damaged {format} ({str(error).strip()})") from None
    return _canonical(pixels, original)


def _read_file(path: str | os.PathLike[str]) -> tuple[str, bytes]:
    """Read by descriptor, since for a small image `open` costs a third of the decoding."""
    try:
        descriptor = os.open(path, _READ_ONLY)
        try:
            data = os.read(descriptor, _FIRST_READ)
            format = format_of(data)  # Before the rest is read: it may be a long video.
            if len(data) == _FIRST_READ:
                with open(descriptor, "rb", closefd=False) as rest:
                    data += rest.read()
        finally:
            os.close(descriptor)
    except IsADirectoryError:
        raise Unreadable("a folder that holds no images") from None
    except OSError as error:
        raise Unreadable(str(error.strerror).lower()) from None
    except ValueError:
        raise Unreadable("not a valid path") from None
    return format, data


def _canonical(pixels: Array, original: readers.Original | None) -> Picture:
    """Drop what holds nothing: full opacity, equal channels, and 16 bits that repeat 8."""
    if pixels.dtype != np.uint8:
        if pixels.dtype.kind not in "uif" or not np.isfinite(pixels).all():
            raise Unreadable("some pixels are not finite real numbers")
        if pixels.dtype == np.uint16 and not (pixels % 257).any():
            pixels = pixels.astype(np.uint8)
    if not pixels.size:
        raise Unreadable("the image has no pixels")

    opacity = None
    if pixels.shape[2] in (2, 4):
        pixels, alpha = pixels[..., :-1], pixels[..., -1:]
        opaque = 1 if alpha.dtype.kind == "f" else np.iinfo(alpha.dtype).max
        if alpha.min() < opaque:
            opacity = np.minimum(alpha / np.float32(opaque), 1, dtype=np.float32)
            pixels = pixels * (alpha > 0)  # Editors leave anything under full transparency.

    height, width, channels = pixels.shape
    if channels == 3:
        red, green, blue = pixels[height // 2, width // 2].tolist()  # Settles most at once.
        if red == green == blue and (pixels[..., :1] == pixels).all():
            pixels = pixels[..., :1]
    pixels = np.ascontiguousarray(pixels)
    if original:
        return Picture(pixels, None, xxh3_64_intdigest(original.eighth.tobytes()), original.size)
    digest = xxh3_64_intdigest(pixels.data, width)
    if opacity is not None:
        digest = xxh3_64_intdigest(opacity.tobytes(), digest)
    return Picture(pixels, opacity, digest, (width, height))
