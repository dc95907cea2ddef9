"""Pictures and folders for the tests."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import imagerec

REPOSITORY = Path(__file__).parent.parent
CLASSES = ("cat", "dog", "fox")
COMMAND = [sys.executable, "-m", "imagerec"]


def picture(kind, random, side=12, contrast=150):
    """Grey noise with a bright band, whose height in the picture tells the class."""
    pixels = random.integers(0, 100, (side, side), np.uint8)
    pixels[kind * side // 4 : (kind + 1) * side // 4] += np.uint8(contrast)
    return pixels


def save(path, pixels, **options):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return path


def write_classes(root, count, classes=CLASSES, seed=0, **looks):
    random = np.random.default_rng(seed)
    counts = count if isinstance(count, tuple) else [count] * len(classes)
    return [
        save(Path(root, name, f"{seed}-{n:03}.png"), picture(kind, random, **looks))
        for kind, name in enumerate(classes)
        for n in range(counts[kind])
    ]


def photo(height=24, width=40):
    """Smooth colours, which lossy formats keep well and no turn or mirror maps to themselves."""
    down, across = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    return (np.dstack([down, across, down * across]) * 200 + 20).astype(np.uint8)


def weights(path="model.npz"):
    arrays = imagerec.load(path).classifier.network.arrays()
    return np.concatenate([array.ravel() for array in arrays.values()])


def in_subprocess(*arguments, **options):
    return subprocess.run([*COMMAND, *arguments], capture_output=True, timeout=60, **options)


class Notes(imagerec.Monitor):
    def __init__(self):
        self.text = ""

    def note(self, message):
        self.text += message + "\n"

    inform = note


class Interrupter(imagerec.Monitor):
    def __init__(self, at):
        self.at = at

    def progress(self, task, done, total):
        if task == "Training" and done >= self.at:
            self.at = 2
            signal.raise_signal(signal.SIGINT)


def interrupt(at=0.4, **settings):
    with pytest.raises(KeyboardInterrupt):
        imagerec.train("data", monitor=Interrupter(at), **settings)


def rewrite(change, path="model.npz"):
    with np.load(path) as file:
        arrays = dict(file)
    metadata = json.loads(arrays.pop("metadata").item())
    change(metadata, arrays)
    np.savez("changed.npz", metadata=json.dumps(metadata), **arrays)
    return "changed.npz"
