"""The one path from images to arrays, which every command takes."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, TypeGuard, cast

import numpy as np
from xxhash import xxh3_64_intdigest

from imagerec.data.images import ranges
from imagerec.data.images.decode import ImageInput, decode
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.picture import Picture, ink_of
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.runtime.backend import Array
from imagerec.runtime.workers import map_chunks

CHUNK_BYTES = 1 << 21
_OWN_DESCRIPTORS = ("/dev/fd/", "/dev/stdin", "/proc/self/")  # Other processes cannot open these.

# What is known of each image as its file holds it. `kind` is NumPy's letter for values of over
# 8 bits, and is empty for 8-bit images. `low` and `high` bound the usual values of a deep image,
# or the visible values of an 8-bit one with transparency. They are NaN if there are none.
TRAITS: list[Any] = [
    ("size", "u4", 2),
    ("is_colour", "?"),
    ("is_transparent", "?"),
    ("kind", "S1"),
    ("low", "f4"),
    ("high", "f4"),
]
TRAIT_NAMES = [name for name, *_ in TRAITS]


class Decoded(NamedTuple):
    """A run of files: a record for each readable one, and for each file None or why it is not."""

    records: Array
    faults: list[str | None]


@cache
def record_type(preprocessing: Preprocessing) -> np.dtype[Any]:
    pixels = ("pixels", preprocessing.dtype, preprocessing.shape)
    return np.dtype([("key", "u8"), ("hash", "u8"), *TRAITS, pixels], align=True)


def traits(picture: Picture) -> tuple[tuple[int, int], bool, bool, str, float, float]:
    pixels, is_transparent = picture.pixels, picture.opacity is not None
    kind, low, high = "", 0.0, 0.0
    if pixels.dtype != np.uint8:
        kind, (low, high) = pixels.dtype.kind, ranges.usual_range(pixels)
    elif is_transparent:
        low, high, _ = ink_of(picture)
    return picture.size, pixels.shape[2] == 3, is_transparent, kind, low, high


def decode_files(
    images: Sequence[ImageInput],
    preprocessing: Preprocessing,
    processes: int | None,
    fitting: bool = False,
) -> Iterator[Decoded]:
    """Decode paths or what `as_images` returns, in order. While `fitting`, no range is a fault."""
    size = max(1, CHUNK_BYTES // record_type(preprocessing).itemsize)
    work = partial(_decode_chunk, preprocessing=preprocessing, fitting=fitting)
    if all(isinstance(image, str) and not image.startswith(_OWN_DESCRIPTORS) for image in images):
        return map_chunks(work, cast(Sequence[str], images), size, processes)
    # Sending an image to another process would cost more than decoding it here.
    return (work(images[start : start + size]) for start in range(0, len(images), size))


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


def _decode_chunk(
    images: Sequence[ImageInput], preprocessing: Preprocessing, fitting: bool
) -> Decoded:
    records = np.zeros(len(images), record_type(preprocessing))
    inputs = records["pixels"]
    if _are_grey_inputs(images, preprocessing.shape):
        inputs[:] = images
        width = preprocessing.width
        records["size"] = width, preprocessing.height
        records["hash"] = [xxh3_64_intdigest(image.tobytes(), width) for image in images]
        return Decoded(records, [None] * len(images))

    faults: list[str | None] = []
    facts: list[tuple[object, ...]] = []
    for image in images:
        try:
            inputs[len(facts)], fact = _decode_one(image, preprocessing, fitting)
            facts.append(fact)
            faults.append(None)
        except Unreadable as cause:
            faults.append(str(cause))
        except MemoryError:
            faults.append("there is not enough memory to decode it; shrink it, or free some memory")
    records = records[: len(facts)]
    records[["hash", *TRAIT_NAMES]] = facts
    return Decoded(records, faults)


def _decode_one(
    image: ImageInput, preprocessing: Preprocessing, fitting: bool
) -> tuple[Array, tuple[object, ...]]:
    """A function of its own, so that a large picture is freed before the next one is read."""
    picture = decode(image, preprocessing.least_side)
    if not fitting:
        preprocessing.check_range(picture)
    return preprocessing(picture), (picture.hash, *traits(picture))


def _are_grey_inputs(images: Sequence[ImageInput], shape: tuple[int, ...]) -> TypeGuard[Array]:
    """Tell the arrays that need no preprocessing, which are so small that its checks would show."""
    return shape[2] == 1 and all(
        isinstance(image, np.ndarray) and image.shape == shape and image.dtype == np.uint8
        for image in (images[:1] if isinstance(images, np.ndarray) else images)
    )
