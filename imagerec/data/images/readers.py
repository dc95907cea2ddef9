"""Readers for the formats that Pillow alone reads slowly or in part.

Each returns upright (height, width, channels) pixels at the depth that the file holds. The channels
are grey, grey and alpha, RGB or RGBA.
"""

import logging
import re
import struct
import zlib
from contextlib import suppress

import numpy as np
from PIL import Image

from imagerec.data.images import pillow
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.geometry import SIDEWAYS, check_size, upright
from imagerec.data.images.picture import Original
from imagerec.runtime.backend import Array

LARGE_JPEG = 1 << 20  # Pixels above which a JPEG is decoded at reduced size.
# The header of a grey or YCbCr JPEG without metadata, up to its height and width.
_PLAIN_JPEG = re.compile(
    rb"\xff\xd8\xff\xe0\0\x10JFIF.{10}(?:\xff\xdb\0\x43.{65}){1,2}\xff\xc0\0[\x0b\x11]\x08(....)",
    re.DOTALL,
)
_BARE_PNG_BYTES = 57  # Around the pixels of a file that holds nothing else.
_LONGEST_TEXT = 1 << 24
_JPEG_FRAME_MARKERS = b"\xc0\xc1\xc2\xc3\xc9\xca\xcb"
_END_OF_JPEG = b"\xff\xd9"

for _library in ("imagecodecs", "tifffile", "PIL"):  # They log remarks on files that they can read.
    logging.getLogger(_library).addHandler(logging.NullHandler())


def read_png(data: bytes) -> Array:
    """Call libpng directly: Pillow drops half of 16-bit colour, and takes 3x as long on icons."""
    import imagecodecs

    check_size(*struct.unpack_from(">II", data, 16))
    pixels = imagecodecs.png_decode(data)
    if data[33:41] == (len(data) - _BARE_PNG_BYTES).to_bytes(4) + b"IDAT":
        return upright(pixels, 1)
    return upright(pixels, _png_orientation(data))


def _png_orientation(data: bytes) -> object:
    """Read only the chunks that can hold one: Pillow refuses a PNG with long text or profiles."""
    holder, start = Image.Image(), 8
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        body, start = slice(start + 8, start + 8 + length), start + length + 12
        if kind == b"eXIf":
            holder.info["exif"] = data[body]
        elif kind in (b"tEXt", b"zTXt", b"iTXt"):
            keyword, _, text = data[body].partition(b"\0")
            if keyword in (b"Raw profile type exif", b"XML:com.adobe.xmp"):
                with suppress(zlib.error):
                    holder.info[keyword.decode()] = _png_text(kind, text).decode("latin-1")
    return pillow.orientation_of(holder) if holder.info else 1


def _png_text(kind: bytes, text: bytes) -> bytes:
    is_compressed = kind == b"zTXt"
    if kind == b"iTXt":  # A flag, a method, a language and a translated keyword come first.
        is_compressed, text = text[:1] == b"\1", text[2:].split(b"\0", 2)[-1]
    elif is_compressed:
        text = text[1:]
    return zlib.decompressobj().decompress(text, _LONGEST_TEXT) if is_compressed else text


def read_jpeg(data: bytes, least_side: int) -> tuple[Array, Original | None]:
    """Return the pixels and, for a large file, what they were reduced from."""
    if (plain := _PLAIN_JPEG.match(data)) and data.endswith(_END_OF_JPEG):
        height, width = struct.unpack(">HH", plain[1])
        if width * height <= LARGE_JPEG:  # Pillow's parsing would take 3x the decoding.
            import imagecodecs

            return upright(imagecodecs.jpeg_decode(data), 1), None

    try:
        image = pillow.open_image("JPEG", data)
    except SyntaxError as error:
        if "-bit layers" not in str(error):
            raise
        return _read_deep_jpeg(data), None
    # Opening stops at the first scan. Without an end, libjpeg makes pixels of whatever follows.
    if data.find(_END_OF_JPEG, image.fp.tell()) < 0:
        raise Unreadable("a truncated JPEG")
    if image.width * image.height <= LARGE_JPEG:
        return pillow.pixels_of(image), None
    size = image.size[::-1] if pillow.orientation_of(image) in SIDEWAYS else image.size
    image.draft(None, (1, 1))
    pixels = eighth = pillow.pixels_of(image)
    if min(size) // 8 < least_side:
        (image := pillow.open_image("JPEG", data)).draft(None, (least_side, least_side))
        pixels = pillow.pixels_of(image)
    return pixels, Original(eighth, size)


def _read_deep_jpeg(data: bytes) -> Array:
    """Read a JPEG of over 8 bits, which Pillow refuses."""
    import imagecodecs

    holder, start = Image.Image(), 2
    while (marker := data[start + 1]) not in _JPEG_FRAME_MARKERS:
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        if marker == 0xE1 and data.startswith(b"Exif\0\0", start + 4):
            holder.info["exif"] = data[start + 4 : end]
        start = end
    bits, height, width = struct.unpack_from(">BHH", data, start + 4)
    check_size(width, height)
    if data.find(_END_OF_JPEG, start) < 0:
        raise Unreadable("a truncated JPEG")
    pixels = _as_16_bits(imagecodecs.jpeg_decode(data), 2**bits - 1)
    return upright(pixels, pillow.orientation_of(holder))


def _as_16_bits(samples: Array, white: int) -> Array:
    scaled: Array = np.rint(samples * np.float32(65535 / white))
    return scaled.astype(np.uint16)


def read_pnm(data: bytes) -> Array:
    """Read binary samples of over 8 bits as they are: Pillow cuts colour ones down to 8."""
    header = re.match(rb"P([56])" + rb"(?:\s|#[^\n]*\n)+(\d+)" * 3 + rb"\s", data)
    if not header or int(header[4]) < 256:
        return pillow.read("PNM", data)
    kind, width, height, top = map(int, header.groups())
    check_size(width, height)
    samples = np.frombuffer(data, ">u2", width * height * (3 if kind == 6 else 1), header.end())
    return _as_16_bits(samples, top).reshape(height, width, -1)
