"""The ways in which one photo comes to be in a data set several times."""

import io

import numpy as np
from PIL import Image


def _through_jpeg(image, quality):
    image.save(file := io.BytesIO(), "JPEG", quality=int(quality))
    return Image.open(file).convert("RGB")


def _window(photo, left, top, share):
    width, height = photo.size
    box = left * width, top * height, (left + share) * width, (top + share) * height
    return photo.resize((160, 160), Image.Resampling.BILINEAR, box)


def _shot(light, random):
    """Add a sensor's noise, and clip."""
    light = light + 3 * random.standard_normal(light.shape[:2], np.float32)[..., None]
    return _through_jpeg(Image.fromarray(light.clip(0, 255).astype(np.uint8)), 85)


def resaved(photo, count, random):
    for _ in range(count):
        size = [int(side * random.uniform(0.2, 1.2)) for side in photo.size]
        method = random.choice([Image.Resampling.BILINEAR, Image.Resampling.LANCZOS])
        yield _through_jpeg(photo.resize(size, method), random.integers(50, 96))


def exposures(photo, count, random):
    light = np.asarray(_window(photo, 0, 0, 1), np.float32) / 255
    for gain in np.geomspace(0.4, 1.8, count).tolist():
        yield _shot(255 * gain * light ** random.uniform(0.7, 1.4), random)


def relit(photo, count, random):
    """A part that is lit from different sides, and moves a little between shots."""
    ramp = np.linspace(-1, 1, 160, dtype=np.float32)
    for gain in np.geomspace(0.5, 1.4, count).tolist():
        down, across = random.uniform(-0.2, 0.2, 2).tolist()
        lamp = gain * (1 + down * ramp[:, None, None] + across * ramp[:, None])
        yield _shot(lamp * np.asarray(_window(photo, *random.uniform(0, 0.02, 2), 0.98)), random)


def frames(photo, count, random):
    """A camera that drifts by about a hundredth of the picture from one frame to the next."""
    corner, heading = np.full(2, 0.2), random.uniform(0, 2 * np.pi)
    for _ in range(count):
        heading += random.normal(0, 0.3)
        step = random.uniform(0.003, 0.009) * np.array([np.cos(heading), np.sin(heading)])
        corner = (corner + step).clip(0, 0.4)
        yield _shot(np.asarray(_window(photo, *corner, 0.6)), random)
