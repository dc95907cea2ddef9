"""The least time that a job could take: start-up, decoding and matrix products, on every core."""

import io
import os
import statistics
import time
from functools import cache
from pathlib import Path

import imagecodecs
import numpy as np
from measure import PYTHON, best_seconds, run
from PIL import Image

import imagerec

CORES = len(os.sched_getaffinity(0))


@cache
def start_up(library: str) -> float:
    imports = PYTHON, "-c", f"import numpy, click, PIL.Image, {library}"
    return statistics.median(run(*imports).seconds for _ in range(5))


@cache
def product_rate() -> float:
    """Return the multiply-adds a second of one large product."""
    square = np.ones((2048, 2048), np.float32)
    return 2048**3 / best_seconds(lambda: square @ square)[0]


@cache
def decoding(folder: Path) -> float:
    """Return the seconds for each file, with the quickest library call and nothing around it."""
    started, count = time.perf_counter(), 0
    for entry in os.scandir(next(folder.iterdir())):
        with open(entry, "rb", buffering=0) as file:
            data = file.read()
        if entry.name.endswith(".png"):
            imagecodecs.png_decode(data)
        else:
            (image := Image.open(io.BytesIO(data))).draft(None, (1, 1))
            image.load()
        count += 1
        if time.perf_counter() - started > 0.3:
            break
    return (time.perf_counter() - started) / count / CORES


def products(checkpoint: Path, passes: float, epochs: float) -> float:
    """Return the seconds for one image: `passes` through the network, or else a run of training.

    Products are counted as `inspect` does, so Winograd's method can beat this figure.
    """
    layers = imagerec.inspect(checkpoint).layers
    stem = sum(layer.multiply_adds for layer in layers if layer.name.startswith("0."))
    body = sum(layer.multiply_adds for layer in layers) - stem
    return (passes * (stem + body) + 3 * epochs * body) / product_rate()
