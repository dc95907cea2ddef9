"""Made-up photos, and copies of them, as network inputs."""

import io

import numpy as np
from PIL import Image


def scene(random):
    coarse = Image.fromarray(random.integers(0, 256, (9, 10, 3), np.uint8))
    return coarse.resize((80, 64), Image.Resampling.BICUBIC)


def resaved(image, number):
    image.resize((80 - 9 * number, 50)).save(file := io.BytesIO(), "JPEG", quality=50)
    return Image.open(file)


def exposed(image, number):
    return image.point(lambda level: (0.5 + 0.25 * number) * 255 * (level / 255) ** 1.3)


def panned(image, number):
    return image.resize((40, 40), box=(number / 2, 0, 48 + number / 2, 48))


def inputs(images, size=(24, 24)):
    return np.stack([image.resize(size) for image in images])


def fixed_camera(random, count):
    """One stage, with two small dark parts somewhere on it, and a sensor's noise."""
    shots = inputs([scene(random)]) * random.normal(1, 0.01, (count, 24, 24, 1))
    for shot, corners in zip(shots, random.integers(0, 21, (count, 2, 2)), strict=True):
        for top, left in corners:
            shot[top : top + 3, left : left + 3] /= 2
    return shots.astype(np.float32)
