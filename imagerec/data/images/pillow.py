"""Everything that Pillow decodes, and the PIL images that a program passes."""

import io
import re
import struct
import threading
import warnings
from collections.abc import Callable
from functools import wraps
from importlib import import_module
from typing import Any, ParamSpec, TypeVar

import numpy as np
from PIL import Image

from imagerec.data.images.geometry import ORIENTATION_TAG, check_size, upright
from imagerec.runtime.backend import Array
from imagerec.runtime.limits import MAX_PIXELS

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# Pillow's classes are called directly, since the format is known.
_CLASSES = {
    "JPEG": "PIL.JpegImagePlugin.JpegImageFile",
    "GIF": "PIL.GifImagePlugin.GifImageFile",
    "BMP": "PIL.BmpImagePlugin.BmpImageFile",
    "TIFF": "PIL.TiffImagePlugin.TiffImageFile",
    "WebP": "PIL.WebPImagePlugin.WebPImageFile",
    "AVIF": "PIL.AvifImagePlugin.AvifImageFile",
    "PNM": "PIL.PpmImagePlugin.PpmImageFile",
    "HEIC": "pillow_heif.as_plugin.HeifImageFile",
}
_OUR_FORMATS = {"PNG", "JPEG", "MPO", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "PPM", "HEIF"}
_IGNORE_PILLOW = ("ignore", None, Warning, re.compile(r"PIL\."), 0)
_limit_lock = threading.RLock()


def on_our_terms(read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run without Pillow's warnings about metadata, and under our pixel limit in place of its own.

    Both are settings of the whole process. Each call adds and removes a filter of its own, since
    `catch_warnings` is not thread-safe, and the limit is lifted only for an image that exceeds it.
    """

    @wraps(read)
    def wrapper(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        filters: Any = warnings.filters
        filters.insert(0, _IGNORE_PILLOW)
        try:
            return read(*arguments, **options)
        except Image.DecompressionBombError:
            with _limit_lock:
                theirs, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
                try:
                    return read(*arguments, **options)
                finally:
                    Image.MAX_IMAGE_PIXELS = theirs
        finally:
            if _IGNORE_PILLOW in filters:
                filters.remove(_IGNORE_PILLOW)

    return wrapper


@on_our_terms
def open_image(format: str, data: bytes) -> Any:
    module, _, name = _CLASSES[format].rpartition(".")
    image = getattr(import_module(module), name)(io.BytesIO(data))
    check_size(*image.size)
    return image


def read(format: str, data: bytes) -> Array:
    """Read the first frame."""
    return pixels_of(open_image(format, data))


def file_behind(image: Any) -> Any:
    """Return the open file of an image that is still as `Image.open` left it, or else None."""
    if image.format not in _OUR_FORMATS or image._im is not None:
        return None
    is_one_of_several = image.tell() or (image.format == "TIFF" and image.is_animated)
    is_drafted = image.format in ("JPEG", "MPO") and image.decoderconfig
    return None if is_one_of_several or is_drafted else image.fp


@on_our_terms
def orientation_of(image: Image.Image) -> object:
    try:
        return image.getexif().get(ORIENTATION_TAG, 1)
    except (SyntaxError, ValueError, struct.error):  # Viewers show such a picture as it is stored.
        return 1


@on_our_terms
def load(image: Image.Image) -> object:
    """Finish all that Pillow reads lazily, and return the orientation."""
    try:
        image.load()  # First, because Pillow turns a TIFF upright as it loads, and drops the tag.
    except (AssertionError, AttributeError):
        raise ValueError("its file was closed before its pixels were read") from None
    return orientation_of(image)


@on_our_terms
def pixels_of(image: Image.Image) -> Array:
    orientation = load(image)
    if image.mode == "CMYK":
        image = _through_profile(image)
    if image.mode.startswith("I;16"):
        return upright(np.asarray(image).astype(np.uint16), orientation)
    if image.mode not in ("LA", "RGBA", "I", "F"):
        if image.has_transparency_data:
            image = image.convert("LA" if image.mode == "La" else "RGBA")
        elif image.mode not in ("L", "RGB"):
            image = image.convert("RGB")
    return upright(np.asarray(image), orientation)


def _through_profile(image: Image.Image) -> Image.Image:
    """Viewers ignore a profile that is damaged, or that was left over from an RGB original."""
    from PIL import ImageCms

    source = io.BytesIO(image.info.get("icc_profile") or b"")
    try:
        screen = ImageCms.createProfile("sRGB")
        return ImageCms.profileToProfile(image, source, screen, outputMode="RGB") or image
    except ImageCms.PyCMSError:
        return image
