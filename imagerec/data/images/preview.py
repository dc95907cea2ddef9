"""Images as people see them in reports."""

from dataclasses import replace

from imagerec.data.images.decode import ImageInput, decode
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.runtime.backend import Array


def preview(image: ImageInput, rules: Preprocessing, longest_side: int) -> Array:
    """Return 8-bit RGB pixels in the image's own proportions, reduced if it is large."""
    picture = decode(image, longest_side)
    height, width, _ = picture.pixels.shape
    scale = min(1.0, longest_side / max(height, width))
    width, height = max(1, round(width * scale)), max(1, round(height * scale))
    pixels = replace(rules, width=width, height=height, channels=3, resize="stretch")(picture)
    return pixels.round().clip(0, 255).astype("u1")
