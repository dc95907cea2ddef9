"""Folders of made-up images, on which no default was tuned."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

import imagecodecs
import numpy as np
from PIL import Image

SIDE, CHUNK = 16, 2000


class Set(NamedTuple):
    """Each image is its class's coarse pattern under noise, as a small PNG or a large JPEG."""

    images: int
    classes: int
    are_photos: bool = False

    def write(self, root: Path) -> None:
        for label in range(self.classes):
            (root / f"class-{label}").mkdir(parents=True)
        step = 1 if self.are_photos else CHUNK
        chunks = [range(self.images)[start : start + step] for start in range(0, self.images, step)]
        with ProcessPoolExecutor() as pool:
            list(pool.map(partial(self._write_chunk, root), chunks))

    def _write_chunk(self, root: Path, numbers: range) -> None:
        coarse = np.random.default_rng(0).normal(128, 20, (self.classes, 4, 4, 3))
        patterns = coarse.repeat(SIDE // 4, axis=1).repeat(SIDE // 4, axis=2)
        random = np.random.default_rng(numbers.start + 1)
        for number in numbers:
            label = number % self.classes
            noise = random.normal(0, 20, (4, 4, 3)).repeat(4, 0).repeat(4, 1)
            noise += random.normal(0, 8, noise.shape)
            pixels = (patterns[label] + noise).clip(0, 255).astype(np.uint8)
            stem = root / f"class-{label}" / str(number)
            if self.are_photos:
                _photo(pixels, random).save(stem.with_suffix(".jpg"), quality=90)
            else:
                stem.with_suffix(".png").write_bytes(imagecodecs.png_encode(pixels, level=1))


def _photo(pixels, random):
    """12 megapixels, with enough grain for a file of a camera's size, about 3 MB."""
    smooth = np.asarray(Image.fromarray(pixels).resize((4000, 3000), Image.Resampling.BICUBIC))
    return Image.fromarray(smooth.clip(0, 239) + random.integers(0, 16, (3000, 4000, 1), np.uint8))
