"""One file to one picture, in a form that does not depend on how it was saved."""

import os
from typing import NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from imagerec.data.images import readers
from imagerec.data.images.formats import Unreadable, format_of
from imagerec.runtime.backend import Array

_FIRST_READ = 1 << 16
_READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0)


class Picture(NamedTuple):
    pixels: Array  # (height, width, 1 or 3), upright, at the file's depth.
    opacity: Array | None  # (height, width, 1), from 0 to 1; None if all is opaque.
    hash: int  # Of the content, whatever the file's name, metadata or the size asked for.
    size: tuple[int, int]  # The width and height before any reduction.


def decode(path: str, least_side: int) -> Picture:
    """Read a picture, which may be reduced as long as both sides keep `least_side` pixels."""
    format, data = _read_file(path)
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
            pixels = readers.read_with_pillow(format, data)
    except (Unreadable, ImportError, MemoryError):
        raise
    except Exception as error:  # Each library has exceptions of its own for damaged files.
        raise Unreadable(f"a truncated or damaged {format} ({str(error).strip()})") from None
    return _canonical(pixels, original)


def _read_file(path: str) -> tuple[str, bytes]:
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
