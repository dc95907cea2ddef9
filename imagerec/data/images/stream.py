"""The one path from images to arrays, which every command takes."""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple, cast

import numpy as np
from xxhash import xxh3_64_intdigest

from imagerec.data.images import ranges
from imagerec.data.images.decode import ImageInput, read_stored
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.picture import Picture, canonical, ink_of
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
Facts = tuple[object, ...]  # An image's hash, and then its traits.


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
    inputs, count = records["pixels"], 0
    faults: list[str | None] = [None] * len(images)
    facts: dict[int, Facts] = {}
    if isinstance(images, np.ndarray) and _is_grey_input(images[0], preprocessing.shape):
        inputs[:], count, images = images, len(images), ()
    for place, image in enumerate(images):
        try:
            inputs[count], fact = _decode_one(image, preprocessing, fitting)
            if fact:
                facts[count] = fact
            count += 1
        except Unreadable as cause:
            faults[place] = str(cause)
        except MemoryError:
            faults[place] = (
                "there is not enough memory to decode it; shrink it, or free some memory"
            )
    records = records[:count]
    if len(facts) < count:
        _describe_grey_inputs(records)
    if facts:
        records[["hash", *TRAIT_NAMES]][list(facts)] = list(facts.values())
    return Decoded(records, faults)


def _decode_one(
    image: ImageInput, preprocessing: Preprocessing, fitting: bool
) -> tuple[Array, Facts | None]:
    """A function of its own, so that a large picture is freed before the next one is read."""
    pixels, original = read_stored(image, preprocessing.least_side)
    if not original and _is_grey_input(pixels, preprocessing.shape):
        return pixels, None
    picture = canonical(pixels, original)
    del pixels
    if not fitting:
        preprocessing.check_range(picture)
    return preprocessing(picture), (picture.hash, *traits(picture))


def _is_grey_input(pixels: Array, shape: tuple[int, ...]) -> bool:
    """Tell the pixels that need no preprocessing, which are so few that its checks would show."""
    return pixels.shape == shape and shape[2] == 1 and pixels.dtype == np.uint8


def _describe_grey_inputs(records: Array) -> None:
    """Give each record the hash and the traits that its own pixels have as a picture."""
    _, height, width, _ = records["pixels"].shape
    records["size"] = width, height
    records["hash"] = [xxh3_64_intdigest(pixels.tobytes(), width) for pixels in records["pixels"]]
