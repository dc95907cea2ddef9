"""Everything that Pillow decodes, and the PIL images that a program passes."""

import io
import re
import struct
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import wraps
from importlib import import_module
from typing import Any

import numpy as np
from PIL import Image

from imagerec.data.images.formats import Unreadable
from imagerec.data.images.geometry import ORIENTATION_TAG, OVER_THE_LIMIT, check_size, upright
from imagerec.runtime.backend import Array
from imagerec.runtime.limits import MAX_PIXELS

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


def _quietly[**Arguments, Result](read: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Hide Pillow's warnings about metadata. `catch_warnings` would not be thread-safe."""

    @wraps(read)
    def wrapper(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        filters: Any = warnings.filters
        filters.insert(0, _IGNORE_PILLOW)
        try:
            return read(*arguments, **options)
        finally:
            with suppress(ValueError):  # Another thread has reset the filters.
                filters.remove(_IGNORE_PILLOW)

    return wrapper


@contextmanager
def _our_pixel_limit() -> Iterator[None]:
    """Pillow's limit is a setting of the whole process, so lift it only for a large image."""
    with _limit_lock:
        theirs = Image.MAX_IMAGE_PIXELS
        Image.MAX_IMAGE_PIXELS = 2 * MAX_PIXELS  # The AVIF plugin allows half of it.
        try:
            yield
        finally:
            Image.MAX_IMAGE_PIXELS = theirs


@_quietly
def open_image(format: str, data: bytes) -> Any:
    module, _, name = _CLASSES[format].rpartition(".")
    image_class = getattr(import_module(module), name)
    try:
        image = image_class(io.BytesIO(data))
    except Image.DecompressionBombError:
        try:
            with _our_pixel_limit():
                image = image_class(io.BytesIO(data))
        except Image.DecompressionBombError:
            raise Unreadable(f"the image is {OVER_THE_LIMIT}") from None
    check_size(*image.size)
    return image


@_quietly
def read(format: str, data: bytes, page: int = 0) -> Array:
    image = open_image(format, data)
    if page:
        image.seek(page)
    return pixels_of(image)


def file_behind(image: Any) -> Any:
    """Return the open file of an image that is still as `Image.open` left it, or else None."""
    if image.format not in _OUR_FORMATS or image._im is not None:
        return None
    is_one_of_several = image.tell() or (image.format == "TIFF" and image.is_animated)
    is_drafted = image.format in ("JPEG", "MPO") and image.decoderconfig
    return None if is_one_of_several or is_drafted else image.fp


@_quietly
def orientation_of(image: Image.Image) -> object:
    try:
        return image.getexif().get(ORIENTATION_TAG, 1)
    except SyntaxError, ValueError, struct.error:  # Viewers show such a picture as it is stored.
        return 1


@_quietly
def load(image: Image.Image) -> object:
    """Finish all that Pillow reads lazily, and return the orientation."""
    surely_allowed = min(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, 1 << 26) // 2
    try:
        with _our_pixel_limit() if image.width * image.height > surely_allowed else nullcontext():
            image.load()  # First, since Pillow turns a TIFF upright as it loads, and drops the tag.
    except AssertionError, AttributeError:
        raise ValueError("its file was closed before its pixels were read") from None
    return orientation_of(image)


@_quietly
def pixels_of(image: Image.Image) -> Array:
    orientation = load(image)
    if image.mode == "CMYK":
        image = _through_profile(image)
    if image.mode.startswith("I;16"):
        deep = np.asarray(image).astype(np.uint16)
        # Colour HEIC arrives at 8 bits, and grey HEIC must not land on another scale.
        return upright((deep >> 8).astype("u1") if image.format == "HEIF" else deep, orientation)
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
