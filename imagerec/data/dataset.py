"""A listing, decoded once and held for random access."""

import math
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from xxhash import xxh3_64_intdigest

from imagerec.data.cache import Cache, Table, scratch_table
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.images.stream import TRAIT_NAMES, TRAITS, decode_files, record_type
from imagerec.data.sources.listing import Listing, name_within
from imagerec.runtime.backend import Array
from imagerec.runtime.mpi import Ranks
from imagerec.runtime.threads import ThreadPool
from imagerec.runtime.workers import map_chunks

# A file this fresh could change again without its coarse timestamps showing it.
SETTLING_NANOSECONDS = 2 * 10**9
ELSEWHERE = np.iinfo(np.intp).max  # The row of a record on another rank. Reading it raises.
EXCHANGE_BYTES = 1 << 24  # What a rank receives at a time.


@dataclass(frozen=True)
class Dataset:
    """Labelled images. Subsets share the first three fields; the rest have an entry an image.

    Every rank knows every image, but has the records of only some.
    """

    origin: object  # Names the files and the preprocessing.
    ranks: Ranks
    records: Array
    rows: Array
    paths: Array
    labels: Array
    hashes: Array
    groups: Array
    traits: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Dataset":
        columns = ("rows", "paths", "labels", "hashes", "groups", "traits")
        return replace(self, **{name: getattr(self, name)[chosen] for name in columns})

    @property
    def here(self) -> Array:
        """The images whose records this rank has."""
        return np.flatnonzero(self.rows != ELSEWHERE)

    def pixels(self, chosen: Array | slice) -> Array:
        pixels: Array = self.records["pixels"][self.rows[chosen]]
        return pixels

    def holding(self, chosen: Array, table: Table) -> "Dataset":
        """Return the same images, with the table's records for the chosen ones and no others."""
        rows = np.full(len(self), ELSEWHERE)
        rows[chosen] = table.rows
        return replace(self, records=table.records, rows=rows)

    def fetched(self, wanted: Array) -> "Dataset":
        """Exchange records, so that each rank has those of the distinct images that it wants."""
        if self.ranks.count == 1:
            return self
        wishes = self.ranks.gather(wanted)
        rounds = math.ceil(max(map(len, wishes)) * self.records.itemsize / EXCHANGE_BYTES)
        owed = [wish[self.rows[wish] != ELSEWHERE] for wish in wishes]

        def parcel(images: Array) -> Array:
            records: Array = self.records[self.rows[images]]
            records["key"] = images
            return records

        def receive(_: Array) -> Iterator[Array]:
            for turn in range(rounds):
                yield from self.ranks.deal([parcel(images[turn::rounds]) for images in owed])

        keys = wanted.astype(np.uint64)
        return self.holding(wanted, scratch_table(keys, self.records.dtype, receive))

    def overlaps(self, hashes: Array, groups: Array) -> Array:
        """Mark the images that have one of these hashes or groups."""
        marked: Array = np.isin(self.hashes, hashes) | np.isin(self.groups, groups[groups > 0])
        return marked

    def label_conflicts(self) -> list[tuple[str, str]]:
        """Return the paths of identical images that have different labels, in pairs."""
        ordered = self[np.lexsort((self.labels, self.hashes))]
        first, second = ordered[:-1], ordered[1:]
        clash = (first.hashes == second.hashes) & (first.labels != second.labels)
        return list(zip(first.paths[clash], second.paths[clash], strict=True))


def load(
    listing: Listing,
    labels: Array,
    groups: Array,
    preprocessing: Preprocessing,
    cache: Cache,
    pool: ThreadPool,
    progress: Callable[[int, int], None],
    fitting: bool,
) -> tuple[Dataset, dict[str, str]]:
    """Return the readable images, in an order set by their content, and the others' faults.

    Each rank decodes a share of the files.
    """
    ranks, paths = pool.ranks, np.array(listing.paths, object)
    share = listing.share(ranks)
    keys = share.astype(np.uint64)
    if cache.folder and len(share):
        work = partial(_file_keys, folder=listing.folder)
        keys = np.concatenate([*map_chunks(work, paths[share].tolist(), len(share), pool.threads)])
    faults: dict[int, str] = {}

    def produce(missing: Array) -> Iterator[Array]:
        files, done = paths[share[missing]].tolist(), 0
        for records, causes in decode_files(files, preprocessing, pool.threads, fitting):
            run = missing[done : done + len(causes)]
            if len(records) < len(run):
                faults.update({at: why for at, why in zip(share[run], causes, strict=True) if why})
                run = run[[why is None for why in causes]]
            records["key"] = keys[run]
            done += len(causes)
            progress(done, len(files))
            yield records

    folder = os.path.realpath(listing.folder)
    origin = (folder, listing.split, listing.is_labelled, preprocessing, ranks.number, ranks.count)
    records, own_rows = cache.table((origin, fitting), keys, record_type(preprocessing), produce)
    own, own_rows = share[own_rows >= 0], own_rows[own_rows >= 0]
    facts = own, records["hash"][own_rows], records[TRAIT_NAMES].astype(TRAITS)[own_rows]
    places, hashes, traits = map(np.concatenate, zip(*ranks.gather(facts), strict=True))
    rows = np.full(len(paths), ELSEWHERE)
    rows[own] = own_rows
    columns = rows[places], paths[places], labels[places], hashes, groups[places], traits
    order = np.lexsort((places, hashes, labels[places]))
    dataset = Dataset(origin, ranks, records, *columns)[order]
    return dataset, {paths[at]: why for part in ranks.gather(faults) for at, why in part.items()}


def _file_keys(paths: Sequence[str], folder: str) -> Array:
    """Return a key for each file that changes whenever the file does."""
    settled = time.time_ns() - SETTLING_NANOSECONDS
    keys = np.frombuffer(os.urandom(8 * len(paths)), np.uint64).copy()  # Match nothing.
    for place, path in enumerate(paths):
        try:
            file = os.stat(path)
        except (OSError, ValueError):
            continue
        if file.st_ctime_ns < settled:
            facts = file.st_ino, file.st_size, file.st_mtime_ns, file.st_ctime_ns
            keys[place] = xxh3_64_intdigest(b"%d %d %d %d " % facts + name_within(folder, path))
    return keys
