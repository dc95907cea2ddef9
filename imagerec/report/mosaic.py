"""Sheets of small pictures."""

import io

import numpy as np
from PIL import Image

from imagerec.backend import Array

CELL, GAP = 84, 4


def around_grey(signed: Array) -> Array:
    """Scale signed values to pixels in which 0 is mid-grey."""
    pixels: Array = 127.5 + 127.5 * signed / (np.percentile(np.abs(signed), 99.5) or 1)
    return pixels


def mosaic(rows: list[list[Array]]) -> bytes:
    """Return a PNG of (height, width, channels) pictures, each scaled to fill a cell."""
    pitch = CELL + GAP
    sheet = Image.new("RGB", (max(map(len, rows)) * pitch + GAP, len(rows) * pitch + GAP), "white")
    for down, row in enumerate(rows):
        for across, pixels in enumerate(row):
            colour = np.broadcast_to(pixels, (*pixels.shape[:2], 3)).clip(0, 255).astype(np.uint8)
            scale = CELL / max(colour.shape[:2])
            size = max(1, round(colour.shape[1] * scale)), max(1, round(colour.shape[0] * scale))
            tile = Image.fromarray(colour).resize(size, Image.Resampling.BOX)
            sheet.paste(tile, (GAP + across * pitch, GAP + down * pitch))
    sheet.save(encoded := io.BytesIO(), "png")
    return encoded.getvalue()
