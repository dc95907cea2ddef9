"""The one path from files to arrays, which every command takes."""

import warnings
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from imagerec.data.images.decode import Picture, decode
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.runtime.backend import Array
from imagerec.runtime.workers import map_chunks

CHUNK_BYTES = 1 << 21

# What is known of each image as its file holds it. `kind` is NumPy's letter for
# values of over 8 bits, with the least and greatest of them; it is empty for 8-bit images.
TRAITS: list[Any] = [
    ("size", "u4", 2),
    ("is_colour", "?"),
    ("kind", "S1"),
    ("low", "f4"),
    ("high", "f4"),
]
TRAIT_NAMES = [name for name, *_ in TRAITS]


class Decoded(NamedTuple):
    """A run of files: a record for each readable one, and for each file None or why it is not."""

    records: Array
    faults: list[str | None]


def record_type(preprocessing: Preprocessing) -> np.dtype[Any]:
    pixels = ("pixels", preprocessing.dtype, preprocessing.shape)
    return np.dtype([("key", "u8"), ("hash", "u8"), *TRAITS, pixels], align=True)


def traits(picture: Picture) -> tuple[tuple[int, int], bool, str, float, float]:
    pixels = picture.pixels
    if pixels.dtype == np.uint8:
        return picture.size, pixels.shape[2] == 3, "", 0, 0
    return (
        picture.size,
        pixels.shape[2] == 3,
        pixels.dtype.kind,
        float(pixels.min()),
        float(pixels.max()),
    )


def decode_files(
    paths: Sequence[str], preprocessing: Preprocessing, processes: int | None, fitting: bool = False
) -> Iterator[Decoded]:
    """Decode in order. While `fitting`, no range of values is a fault."""
    largest_chunk = max(1, CHUNK_BYTES // record_type(preprocessing).itemsize)
    work = partial(_decode_chunk, preprocessing=preprocessing, fitting=fitting)
    return map_chunks(work, paths, largest_chunk, processes)


def in_batches(chunks: Iterator[Decoded], size: int) -> Iterator[Decoded]:
    """Regroup into runs of `size` files, since the size of chunks depends on timing."""
    held: list[Array] = []
    faults: list[str | None] = []
    for chunk in chunks:
        held.append(chunk.records)
        faults += chunk.faults
        while len(faults) >= size:
            records = held[0] if len(held) == 1 else np.concatenate(held)
            readable = faults[:size].count(None)
            yield Decoded(records[:readable], faults[:size])
            held, faults = [records[readable:]], faults[size:]
    if faults:
        yield Decoded(np.concatenate(held), faults)


def _decode_chunk(paths: Sequence[str], preprocessing: Preprocessing, fitting: bool) -> Decoded:
    records = np.zeros(len(paths), record_type(preprocessing))
    faults: list[str | None] = []
    facts: list[tuple[object, ...]] = []
    inputs = records["pixels"]
    with warnings.catch_warnings(action="ignore"):  # Pillow warns of metadata that nothing reads.
        for path in paths:
            try:
                picture = decode(path, preprocessing.least_side)
                if not fitting:
                    preprocessing.check_range(picture)
            except Unreadable as cause:
                faults.append(str(cause))
                continue
            inputs[len(facts)] = preprocessing(picture)
            facts.append((picture.hash, *traits(picture)))
            faults.append(None)
    records = records[: len(facts)]
    records[["hash", *TRAIT_NAMES]] = facts
    return Decoded(records, faults)
