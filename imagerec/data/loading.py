"""From a listing to a dataset: each image is read once, or taken from the cache."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from imagerec.data.cache import Cache
from imagerec.data.dataset import ELSEWHERE, Dataset
from imagerec.data.images.inputs import ImageInput
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.images.stream import TRAIT_NAMES, TRAITS, Decoded, decode_files, record_type
from imagerec.data.sources.arrays import images_of
from imagerec.data.sources.listing import Listing, name_within
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool
from imagerec.runtime.workers import map_chunks

# A file this fresh could change again without its coarse timestamps showing it.
SETTLING_NANOSECONDS = 2 * 10**9


@dataclass(frozen=True)
class PixelReader:
    """Makes a record of each image. While `fitting`, no range of values is a fault."""

    preprocessing: Preprocessing
    fitting: bool

    activity = "Loading"

    @property
    def name(self) -> object:
        """All that decides the records, apart from the images."""
        return self.preprocessing, self.fitting

    @property
    def record(self) -> np.dtype[Any]:
        return record_type(self.preprocessing)

    def read(self, images: Sequence[ImageInput], pool: ThreadPool) -> Iterator[Decoded]:
        return decode_files(images, self.preprocessing, pool.threads, self.fitting)


def load_dataset(
    listing: Listing,
    targets: Array,
    groups: Array,
    reader: PixelReader,
    cache: Cache,
    pool: ThreadPool,
    progress: Callable[[int, int], None],
) -> tuple[Dataset, dict[str, str]]:
    """Return the readable images, in an order set by their content, and the others' faults.

    Each rank reads a share of the files.
    """
    ranks, paths = pool.ranks, np.array(listing.paths, object)
    share = _share_of(listing, ranks.number, ranks.count)
    keys = share.astype(np.uint64)
    if cache.folder and len(share):
        work = partial(_file_keys, folder=listing.folder)
        keys = np.concatenate([*map_chunks(work, paths[share].tolist(), len(share), pool.threads)])
    faults: dict[int, str] = {}

    def produce(missing: Array) -> Iterator[Array]:
        done = 0
        for records, causes in reader.read(images_of(listing, share[missing]), pool):
            run = missing[done : done + len(causes)]
            if len(records) < len(run):
                faults.update({at: why for at, why in zip(share[run], causes, strict=True) if why})
                run = run[[why is None for why in causes]]
            records["key"] = keys[run]
            done += len(causes)
            progress(done, len(missing))
            yield records

    origin = os.path.realpath(listing.folder), listing.split, listing.is_labelled
    name = origin, reader.name, ranks.number, ranks.count
    records, own_rows = cache.table(name, keys, reader.record, produce)
    own, own_rows = share[own_rows >= 0], own_rows[own_rows >= 0]
    facts = own, records["hash"][own_rows], records[TRAIT_NAMES].astype(TRAITS)[own_rows]
    places, hashes, traits = map(np.concatenate, zip(*ranks.gather(facts), strict=True))
    rows = np.full(len(paths), ELSEWHERE)
    rows[own] = own_rows
    columns = rows[places], paths[places], targets[places], hashes, groups[places], traits
    order = np.lexsort((places, hashes, *np.atleast_2d(targets[places].T)))
    no_copies = np.empty((len(places), 0), np.int16), np.zeros(len(places), np.intp)
    dataset = Dataset(ranks, records, *columns, *no_copies)[order]
    return dataset, {paths[at]: why for part in ranks.gather(faults) for at, why in part.items()}


def _share_of(listing: Listing, rank: int, ranks: int) -> Array:
    """Return the places of one rank's files. New files move none, so caches stay valid."""
    if ranks == 1:
        return np.arange(len(listing.paths))
    return np.flatnonzero([xxh3_64_intdigest(name) % ranks == rank for name in listing.names])


def _file_keys(paths: Sequence[str], folder: str) -> Array:
    """Return a key for each file that changes whenever the file does."""
    settled = time.time_ns() - SETTLING_NANOSECONDS
    keys = np.frombuffer(os.urandom(8 * len(paths)), np.uint64).copy()  # Match nothing.
    for place, path in enumerate(paths):
        try:
            file = os.stat(path)
        except OSError, ValueError:
            continue
        if file.st_ctime_ns < settled:
            facts = file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns
            keys[place] = xxh3_64_intdigest(b"%d %d %d %d " % facts + name_within(folder, path))
    return keys
