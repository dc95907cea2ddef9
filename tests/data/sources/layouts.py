"""Writes folders from short descriptions, and reads them as a printed command would."""

import io
import shlex
from collections import Counter
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from imagerec import ImagerecError
from imagerec.data.sources.layout import Layout
from imagerec.data.sources.opening import open_source


@cache
def encoded(is_mask, suffix):
    pixels = np.random.default_rng(0).integers(0, 256, (16, 16), np.uint8)
    if is_mask:
        pixels = np.pad(np.full((8, 8), 255, np.uint8), 4)
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG" if suffix == ".jpg" else "PNG")
    return file.getvalue()


def make(*patterns, count=4, masks=False):
    """Write images under data/. {a,b} stands for each of its parts, and # for `count` numbers."""
    for pattern in patterns:
        parts = pattern.replace("}", "{").split("{")
        choices = [part.split(",") if place % 2 else [part] for place, part in enumerate(parts)]
        for pieces, number in product(product(*choices), range(count)):
            path = Path("data", "".join(pieces).replace("#", str(number)))
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(encoded(masks, path.suffix))


def write(file, header, row, count=4):
    """Write a table. `row` is a function of the row's number, or a text in which # is it."""
    rows = (row(n) if callable(row) else row.replace("#", str(n)) for n in range(count))
    Path(file).parent.mkdir(parents=True, exist_ok=True)
    Path(file).write_text("\n".join([header, *rows]), encoding="utf-8")


class Reading:
    """`counts` has the number of images of each label, for each split that has any."""

    def __init__(self, data="data", labels=None, known=(), **layout):
        self.notes = []
        source = open_source(data, labels, self.notes.append, known, Layout(**layout))
        self.listings = {split: source.listing(split) for split in source.splits}
        self.counts = {
            split: dict(Counter(one.labels)) for split, one in self.listings.items() if one.paths
        }
        self.train, self.said = self.counts.get("train"), "\n".join(self.notes)


def refusal(*arguments, **options):
    with pytest.raises(ImagerecError) as caught:
        Reading(*arguments, **options)
    return str(caught.value)


def offered(text):
    """Follow each command that a message prints."""
    commands = [line.partition("imagerec train ")[2] for line in text.splitlines()]
    return [_follow(shlex.split(command)) for command in commands if command]


def _follow(words):
    data, options = words.pop(0), {"exclude": ()}
    while words:
        name = words.pop(0).removeprefix("--").replace("-", "_")
        value = name in ("multi_label", "keep_masks") or words.pop(0)
        options[name] = (*options[name], value) if name == "exclude" else value
    return Reading(data, **options)
