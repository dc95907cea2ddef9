"""A listing, decoded once and held for random access."""

import os
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from xxhash import xxh3_64_intdigest

from imagerec.backend import Array
from imagerec.data.cache import Cache
from imagerec.data.listing import Listing
from imagerec.data.preprocessing import Preprocessing
from imagerec.data.stream import TRAIT_NAMES, TRAITS, decode_files, record_type

# A file this fresh could change again without its coarse timestamps showing it.
SETTLING_NANOSECONDS = 2 * 10**9


@dataclass(frozen=True)
class Dataset:
    """Labelled images. Subsets share `origin` and `records`; the rest have an entry an image."""

    origin: object  # Names the files and the preprocessing.
    records: Array
    rows: Array
    paths: Array
    labels: Array
    hashes: Array
    groups: Array

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> "Dataset":
        columns = ("rows", "paths", "labels", "hashes", "groups")
        return replace(self, **{name: getattr(self, name)[chosen] for name in columns})

    def pixels(self, chosen: Array | slice) -> Array:
        pixels: Array = self.records["pixels"][self.rows[chosen]]
        return pixels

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

    def traits(self) -> Array:
        traits: Array = self.records[TRAIT_NAMES].astype(TRAITS)[self.rows]
        return traits


def load(
    listing: Listing,
    labels: Array,
    groups: Array,
    preprocessing: Preprocessing,
    cache: Cache,
    processes: int | None,
    progress: Callable[[int, int], None],
    fitting: bool,
) -> tuple[Dataset, dict[str, str]]:
    """Return the readable images, in an order set by their content, and the others' faults."""
    keys = _file_keys(listing) if cache.folder else np.arange(len(listing.paths), dtype=np.uint64)
    faults = {}

    def produce(missing: Array) -> Iterator[Array]:
        paths = [listing.paths[place] for place in missing.tolist()]
        done = 0
        for records, run_faults in decode_files(paths, preprocessing, processes, fitting):
            places = missing[done : done + len(run_faults)]
            if len(records) < len(places):
                faults.update({paths[done + n]: why for n, why in enumerate(run_faults) if why})
                places = places[[why is None for why in run_faults]]
            records["key"] = keys[places]
            done += len(run_faults)
            progress(done, len(paths))
            yield records

    origin = (os.path.realpath(listing.folder), listing.split, listing.is_labelled, preprocessing)
    records, rows = cache.table((origin, fitting), keys, record_type(preprocessing), produce)
    readable = np.flatnonzero(rows >= 0)
    hashes = records["hash"][rows[readable]]
    paths = np.array(listing.paths, object)[readable]
    dataset = Dataset(
        origin, records, rows[readable], paths, labels[readable], hashes, groups[readable]
    )
    return dataset[np.lexsort((dataset.hashes, dataset.labels))], faults


def _file_keys(listing: Listing) -> Array:
    """Return a key for each file that changes whenever the file does."""
    settled = time.time_ns() - SETTLING_NANOSECONDS
    keys = np.frombuffer(os.urandom(8 * len(listing.paths)), np.uint64).copy()  # Match nothing.
    for place, path in enumerate(listing.paths):
        try:
            file = os.stat(path)
        except (OSError, ValueError):
            continue
        if file.st_ctime_ns < settled:
            facts = f"{file.st_ino} {file.st_size} {file.st_mtime_ns} {file.st_ctime_ns}"
            name = path.removeprefix(listing.folder).lstrip(os.sep)
            keys[place] = xxh3_64_intdigest(f"{facts} {name!a}".encode())
    return keys
