"""A reader for each format: bytes in, upright (height, width, channels) pixels out.

Channels are grey, grey and alpha, RGB or RGBA, at the depth that the file holds.
"""

import io
import logging
import re
import struct
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from imagerec.data.images.formats import Unreadable
from imagerec.runtime.backend import Array
from imagerec.runtime.limits import MAX_PIXELS

LARGE_JPEG = 1 << 20  # Pixels above which a JPEG is decoded at reduced size.
ORIENTATION_TAG = 274
_SIDEWAYS = (5, 6, 7, 8)

# Pillow's classes are called directly, since the format is known and the limit is ours.
_PILLOW_CLASSES = {
    "PNG": "PIL.PngImagePlugin.PngImageFile",
    "JPEG": "PIL.JpegImagePlugin.JpegImageFile",
    "GIF": "PIL.GifImagePlugin.GifImageFile",
    "BMP": "PIL.BmpImagePlugin.BmpImageFile",
    "TIFF": "PIL.TiffImagePlugin.TiffImageFile",
    "WebP": "PIL.WebPImagePlugin.WebPImageFile",
    "AVIF": "PIL.AvifImagePlugin.AvifImageFile",
    "PNM": "PIL.PpmImagePlugin.PpmImageFile",
    "HEIC": "pi_heif.as_plugin.HeifImageFile",
}
# The header of a grey or YCbCr JPEG without metadata, up to its height and width.
_PLAIN_JPEG = re.compile(
    rb"\xff\xd8\xff\xe0\0\x10JFIF.{10}(?:\xff\xdb\0\x43.{65}){1,2}\xff\xc0\0[\x0b\x11]\x08(....)",
    re.DOTALL,
)
_BARE_PNG_BYTES = 57  # Around the pixels of a file that holds nothing else.
_END_OF_JPEG = b"\xff\xd9"

for _library in ("imagecodecs", "tifffile", "PIL"):  # They log remarks on files that they can read.
    logging.getLogger(_library).addHandler(logging.NullHandler())


class Original(NamedTuple):
    """What identifies a picture that was decoded at reduced size."""

    eighth: Array  # The pixels at an eighth of the size, whatever size was asked for.
    size: tuple[int, int]


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unreadable(f"{width}×{height} pixels is over the limit of {MAX_PIXELS:,}; shrink it")


def upright(pixels: Array, orientation: object) -> Array:
    """Undo an EXIF orientation, and give grey pixels their channel axis."""
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if orientation == 1:
        return pixels
    if orientation in _SIDEWAYS:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def read_png(data: bytes) -> Array:
    """Call libpng directly: Pillow drops half of 16-bit colour, and takes 3x as long on icons."""
    import imagecodecs

    check_size(*struct.unpack_from(">II", data, 16))
    pixels = imagecodecs.png_decode(data)
    if data[33:41] == (len(data) - _BARE_PNG_BYTES).to_bytes(4) + b"IDAT":
        return upright(pixels, 1)
    has_metadata = b"eXIf" in data or b"Raw profile type" in data or b"com.adobe.xmp" in data
    return upright(pixels, _orientation(_open("PNG", data)) if has_metadata else 1)


def read_jpeg(data: bytes, least_side: int) -> tuple[Array, Original | None]:
    """Return the pixels and, for a large file, what they were reduced from."""
    if (plain := _PLAIN_JPEG.match(data)) and data.endswith(_END_OF_JPEG):
        height, width = struct.unpack(">HH", plain[1])
        if width * height <= LARGE_JPEG:  # Pillow's parsing would take 3x the decoding.
            import imagecodecs

            return upright(imagecodecs.jpeg8_decode(data), 1), None

    image = _open("JPEG", data)
    # Opening stops at the first scan. Without an end, libjpeg makes pixels of whatever follows.
    if data.find(_END_OF_JPEG, image.fp.tell()) < 0:
        raise Unreadable("a truncated JPEG")
    if image.width * image.height <= LARGE_JPEG:
        return _pixels(image), None
    size = image.size[::-1] if _orientation(image) in _SIDEWAYS else image.size
    image.draft(None, (1, 1))
    pixels = eighth = _pixels(image)
    if min(size) // 8 < least_side:
        (image := _open("JPEG", data)).draft(None, (least_side, least_side))
        pixels = _pixels(image)
    return pixels, Original(eighth, size)


def read_pnm(data: bytes) -> Array:
    """Read binary samples of over 8 bits as they are: Pillow cuts colour ones down to 8."""
    header = re.match(rb"P([56])" + rb"(?:\s|#[^\n]*\n)+(\d+)" * 3 + rb"\s", data)
    if not header or int(header[4]) < 256:
        return read_with_pillow("PNM", data)
    kind, width, height, top = map(int, header.groups())
    check_size(width, height)
    samples = np.frombuffer(data, ">u2", width * height * (3 if kind == 6 else 1), header.end())
    scaled: Array = np.rint(samples * np.float32(65535 / top))
    return scaled.astype(np.uint16).reshape(height, width, -1)


def read_with_pillow(format: str, data: bytes) -> Array:
    """Read the first frame."""
    return _pixels(_open(format, data))


def _open(format: str, data: bytes) -> Any:
    module, _, name = _PILLOW_CLASSES[format].rpartition(".")
    image = getattr(import_module(module), name)(io.BytesIO(data))
    check_size(*image.size)
    return image


def _orientation(image: Image.Image) -> object:
    try:
        return image.getexif().get(ORIENTATION_TAG, 1)
    except (SyntaxError, ValueError, struct.error):  # Viewers show such a picture as it is stored.
        return 1


def _pixels(image: Image.Image) -> Array:
    image.load()  # First, because Pillow turns a TIFF upright as it loads, and drops the tag.
    orientation = _orientation(image)
    if image.mode == "CMYK" and (profile := image.info.get("icc_profile")):
        from PIL import ImageCms

        source, screen = io.BytesIO(profile), ImageCms.createProfile("sRGB")
        image = ImageCms.profileToProfile(image, source, screen, outputMode="RGB") or image
    if image.has_transparency_data:
        image = image.convert("RGBA")
    elif image.mode not in ("L", "RGB", "I", "F"):
        image = image.convert("RGB")
    return upright(np.asarray(image), orientation)
