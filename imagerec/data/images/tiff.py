"""Reads TIFF in full: any depth, and stacks whose planes are channels."""

import io
import math
from contextlib import suppress
from typing import Any

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from imagerec.data.images import pillow
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.geometry import ORIENTATION_TAG, check_size, upright
from imagerec.data.images.picture import opaque_value
from imagerec.runtime.backend import Array

_MEASURED = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)
_ALPHAS = (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
_CHANNEL_AXES = {"S", "C", "Q"}  # Samples, channels, and the unnamed axis of a saved array.
_NO_DATA_TAG = 42113  # GDAL's.
_THUMBNAIL_RATIO = 16  # A picture has over this many times the pixels of its thumbnail.


def read_tiff(data: bytes) -> Array:
    with tifffile.TiffFile(io.BytesIO(data)) as tiff:
        series = _only_picture(tiff)
        page: Any = series.keyframe
        check_size(page.imagewidth, page.imagelength)
        _check_whole(series.pages, len(data))
        planes = {
            axis: size
            for axis, size in zip(series.axes, series.shape, strict=True)
            if axis not in "YX" and size > 1
        }
        if _is_beyond_pillow(page) and planes.keys() == {"S"}:
            inks = np.moveaxis(series.asarray(), series.axes.index("S"), 2)
            return upright(_from_inks(page, inks), page.tags.valueof(ORIENTATION_TAG, 1))
        is_palette = page.photometric == PHOTOMETRIC.PALETTE and not planes
        if not is_palette and (page.photometric not in _MEASURED or page.bitspersample < 8):
            if page.bitspersample > 8 or planes.keys() - {"S"} or page.is_subifd:
                raise Unreadable(
                    "a deep or many-page TIFF that is neither grey nor RGB; save it as RGB"
                )
            return pillow.read("TIFF", data, page.index)
        has_alpha = any(sample in _ALPHAS for sample in page.extrasamples[-1:])
        is_rgb = page.photometric == PHOTOMETRIC.RGB and planes.keys() == {"S"}
        is_stack = len(planes) > 1 or planes.keys() - _CHANNEL_AXES
        if is_stack or sum(planes.values()) > 3 + (has_alpha or is_rgb):
            raise Unreadable(
                f"a TIFF stack of {math.prod(planes.values())} planes (axes {series.axes}), which"
                " could be pages, slices, times or channels; save at most 3 channels to a file"
            )
        pixels = np.moveaxis(series.asarray(), [series.axes.index(axis) for axis in "YX"], [0, 1])
        pixels = pixels.reshape(*pixels.shape[:2], -1)
        orientation = page.tags.valueof(ORIENTATION_TAG, 1)
        if pixels.itemsize > 1 and _NO_DATA_TAG in page.tags:
            _mark_missing(pixels, page.tags.valueof(_NO_DATA_TAG))
        if is_palette:
            pixels = _palette(page.colormap).take(pixels[..., 0], axis=0)

    if pixels.shape[2] == 4 and not has_alpha and not _is_undeclared_alpha(page, pixels[..., 3]):
        pixels = pixels[..., :3]
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        white = 2**page.bitspersample - 1 if pixels.dtype.kind == "u" else 1
        pixels[..., 0] = white - pixels[..., 0]
    if has_alpha and page.extrasamples[-1] == EXTRASAMPLE.ASSOCALPHA:
        opaque = opaque_value(pixels)
        opacity = np.maximum(pixels[..., -1:] / np.float32(opaque), 1e-6)
        pixels[..., :-1] = np.minimum(pixels[..., :-1] / opacity, opaque)
    if pixels.shape[2] == 2 and not has_alpha:  # Two measured channels show as red and green.
        pixels = np.dstack([pixels, np.zeros_like(pixels[..., 0])])
    return upright(pixels, orientation)


def _only_picture(tiff: tifffile.TiffFile) -> Any:
    """Pass over thumbnails and masks."""
    pictures = [one for one in tiff.series if not (one.keyframe.is_reduced or one.keyframe.is_mask)]
    pictures = pictures or list(tiff.series)  # An overview that was saved alone keeps its flag.
    areas = [one.keyframe.imagewidth * one.keyframe.imagelength for one in pictures]
    least = max(areas, default=0) / _THUMBNAIL_RATIO  # Not every program flags its thumbnails.
    pictures = [one for one, area in zip(pictures, areas, strict=True) if area >= least]
    if len(pictures) != 1:
        raise Unreadable(f"a TIFF of {len(pictures)} pictures; save one to a file")
    return pictures[0]


def _is_beyond_pillow(page: Any) -> bool:
    """Is it CMYK with 16 bits or with alpha?"""
    is_cmyk = page.samplesperpixel - len(page.extrasamples) == 4 and page.dtype in ("u1", "u2")
    is_plain = page.bitspersample == 8 and not page.extrasamples
    return bool(page.photometric == PHOTOMETRIC.SEPARATED and is_cmyk and not is_plain)


def _from_inks(page: Any, samples: Array) -> Array:
    """Convert CMYK, and the alpha that may follow it, to 8-bit RGB or RGBA."""
    samples = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
    image = Image.frombytes("CMYK", samples.shape[1::-1], samples[..., :4].tobytes())
    image.info["icc_profile"] = page.iccprofile
    has_alpha = any(sample in _ALPHAS for sample in page.extrasamples[:1])
    return np.dstack([pillow.pixels_of(image), samples[..., 4 : 4 + has_alpha]])


def _mark_missing(pixels: Array, declared: str) -> None:
    """Replace the declared value by one that is read as black, and sets no range."""
    missing = math.nan if pixels.dtype.kind == "f" else np.iinfo(pixels.dtype).min
    # tifffile's own `nodata` is 0 for some valid values, such as 20000 in an int16.
    with suppress(ValueError), np.errstate(over="ignore"):
        pixels[pixels == float(declared)] = missing


def _palette(colormap: Array) -> Array:
    """The standard asks for 16-bit entries, but some programs write 8-bit ones."""
    return (colormap >> 8 if colormap.max() > 255 else colormap).T.astype(np.uint8)


def _is_undeclared_alpha(page: Any, fourth: Array) -> bool:
    """OpenCV writes alpha without saying so. Padding or a measured band is not alpha."""
    if page.extrasamples:
        return False
    return bool(fourth.any() if fourth.dtype == np.uint8 else fourth.max() == opaque_value(fourth))


def _check_whole(pages: Any, file_size: int) -> None:
    """Refuse missing pages and strips, which tifffile would fill with zeros."""
    for page in pages:
        strips = zip(page.dataoffsets, page.databytecounts, strict=True) if page else [(0, 0)]
        if any(not 0 < length <= file_size - offset for offset, length in strips):
            raise Unreadable("a truncated TIFF")
