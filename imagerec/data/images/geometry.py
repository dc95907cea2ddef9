"""The size limit and the orientation, which every reader applies."""

from imagerec.data.images.formats import Unreadable
from imagerec.runtime.backend import Array
from imagerec.runtime.limits import MAX_PIXELS

ORIENTATION_TAG = 274
SIDEWAYS = (5, 6, 7, 8)
OVER_THE_LIMIT = f"over the limit of {MAX_PIXELS:,} pixels; shrink it"


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Unreadable(f"{width}×{height} is {OVER_THE_LIMIT}")


def upright(pixels: Array, orientation: object) -> Array:
    """Undo an EXIF orientation, and give grey pixels their channel axis."""
    if pixels.ndim == 2:
        pixels = pixels[:, :, None]
    if orientation == 1:
        return pixels
    if orientation in SIDEWAYS:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
