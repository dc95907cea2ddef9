"""Sheets of small pictures."""

import io
import math
from collections.abc import Iterable

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from imagerec.runtime.backend import Array
from imagerec.runtime.files import PathLike

CELL, GAP = 84, 4


def around_grey(signed: Array) -> Array:
    """Scale signed values to pixels in which 0 is mid-grey."""
    pixels: Array = 127.5 + 127.5 * signed / (np.percentile(np.abs(signed), 99.5) or 1)
    return pixels


def in_rows[Picture](pictures: Iterable[Picture], across: int | None = None) -> list[list[Picture]]:
    """Break a list into rows, by default of a square."""
    listed = list(pictures)
    across = across or math.ceil(math.sqrt(len(listed)))
    return [listed[start : start + across] for start in range(0, len(listed), across)]


def mosaic(rows: list[list[Array]], mark: str) -> bytes:
    """Return a PNG of (height, width, channels) pictures, each scaled to fill a cell."""
    sheet = _sheet([[_tile(pixels) for pixels in row] for row in rows])
    text = PngImagePlugin.PngInfo()
    text.add_text("Software", mark)
    sheet.save(encoded := io.BytesIO(), "png", pnginfo=text)
    return encoded.getvalue()


def animation(frames: list[tuple[Array, Array | None]], mark: str) -> bytes:
    """Return a GIF. A frame is pictures, and for each perhaps a box: top, left, bottom, right."""
    sheets = []
    for pictures, boxes in [*frames, (frames[-1][0], None)]:
        tiles = [_tile(pixels) for pixels in pictures]
        for tile, box in zip(tiles, [] if boxes is None else boxes, strict=False):
            top, left, bottom, right = (box * CELL / max(pictures.shape[1:3])).tolist()
            ImageDraw.Draw(tile).rectangle((left, top, right, bottom), outline="red")
        sheets.append(_sheet(in_rows(tiles)))
    milliseconds = [400] * len(frames) + [1500]
    encoded = io.BytesIO()
    sheets[0].save(
        encoded, "gif", append_images=sheets[1:], duration=milliseconds, loop=0, comment=mark
    )
    return encoded.getvalue()


def is_sheet(path: PathLike) -> bool:
    """Does the file show several pictures in the white grid that `_sheet` draws?"""
    pitch = CELL + GAP
    try:
        with Image.open(path, formats=["PNG", "GIF"]) as image:
            if {side % pitch for side in image.size} != {GAP} or image.width < 2 * pitch:
                return False
            is_white = np.asarray(image.convert("L")) == 255
    except Exception:  # Pillow's readers each have exceptions of their own.
        return False
    down, across = (np.arange(side) % pitch < GAP for side in is_white.shape)
    return bool(is_white[down].all() and is_white[:, across].all() and not is_white.all())


def _tile(pixels: Array) -> Image.Image:
    colour = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).clip(0, 255).astype(np.uint8)
    scale = CELL / max(colour.shape[:2])
    size = max(1, round(colour.shape[1] * scale)), max(1, round(colour.shape[0] * scale))
    return Image.fromarray(colour).resize(size, Image.Resampling.BOX)


def _sheet(rows: list[list[Image.Image]]) -> Image.Image:
    pitch = CELL + GAP
    sheet = Image.new("RGB", (max(map(len, rows)) * pitch + GAP, len(rows) * pitch + GAP), "white")
    for down, row in enumerate(rows):
        for across, tile in enumerate(row):
            sheet.paste(tile, (GAP + across * pitch, GAP + down * pitch))
    return sheet
