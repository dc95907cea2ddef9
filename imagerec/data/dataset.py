"""A listing, decoded once and held for random access."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace

import numpy as np

from imagerec.data.cache import Table, scratch_table
from imagerec.data.splits.assignment import split_keys
from imagerec.runtime.backend import Array
from imagerec.runtime.mpi import ALONE, Ranks
from imagerec.runtime.threads import ThreadPool

ELSEWHERE = np.iinfo(np.intp).max  # The row of a record on another rank. Reading it raises.
EXCHANGE_BYTES = 1 << 24  # What a rank receives at a time.


@dataclass(frozen=True)
class Dataset:
    """Labelled images. Subsets share `records`; the fields after it have an entry for each image.

    Under MPI every rank knows every image, but holds the records of only some.
    """

    ranks: Ranks
    records: Array  # Each has the `pixels` of an image and, after a frozen stem, its `features`.
    rows: Array  # The image's place in `records`.
    paths: Array
    targets: Array  # Labels, as a head encodes them.
    hashes: Array
    groups: Array
    traits: Array
    thumbnails: Array  # They have no columns until the search for copies fills them in.
    copies: Array  # The number of the image's set of near copies, or 0 if it has none.

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Array | slice) -> Dataset:
        columns = (column.name for column in fields(self)[2:])
        return replace(self, **{name: getattr(self, name)[chosen] for name in columns})

    @property
    def here(self) -> Array:
        """The images whose records this rank has."""
        return np.flatnonzero(self.rows != ELSEWHERE)

    @property
    def has_features(self) -> bool:
        return "features" in (self.records.dtype.names or ())

    @property
    def label_keys(self) -> Array:
        """One number for each image's label. For a class it is the class's own number."""
        targets = np.atleast_2d(self.targets.T).astype(np.uint64)
        factors = np.full(len(targets), 0x9E3779B97F4A7C15, np.uint64) ** np.arange(
            len(targets), dtype="u8"
        )
        keys: Array = factors @ targets
        return keys

    def pixels(self, chosen: Array | slice) -> Array:
        pixels: Array = self.records["pixels"][self.rows[chosen]]
        return pixels

    def split_keys(self, seed: int) -> Array:
        """Give each image a random-looking key, shared by all that must stay in its split."""
        return split_keys(self.hashes, self.groups, seed, self.copies)

    def holding(self, chosen: Array, table: Table) -> Dataset:
        """Return the same images, with the table's records for the chosen ones and no others."""
        rows = np.full(len(self), ELSEWHERE)
        rows[chosen] = table.rows
        return replace(self, records=table.records, rows=rows)

    def fetched(self, wanted: Array) -> Dataset:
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

    def joined(self, other: Dataset) -> Dataset:
        """Return both sets of images as one, whose records every rank holds."""
        parts = [images.fetched(np.arange(len(images))) for images in (self, other)]
        records = np.concatenate([images.records[images.rows] for images in parts])
        names = (column.name for column in fields(self)[3:])
        columns = (np.concatenate([getattr(images, name) for images in parts]) for name in names)
        return Dataset(ALONE, records, np.arange(len(records)), *columns)

    def map_batches(self, function: Callable[[Array], Array], size: int, pool: ThreadPool) -> Array:
        """Join what `function` gives for batches of places, each on the rank that holds them."""
        here = self.here
        results = pool.map(function, [here[n : n + size] for n in range(0, len(here), size)])
        if self.ranks.count == 1:
            return np.concatenate(results)
        parts = self.ranks.gather((here, results))
        joined = np.concatenate([result for _, part in parts for result in part])
        ordered: Array = joined[np.concatenate([places for places, _ in parts]).argsort()]
        return ordered

    def label_conflicts(self) -> list[tuple[str, str]]:
        """Return the paths of identical images that have different labels, in pairs."""
        order = np.lexsort((self.label_keys, self.hashes))
        hashes, labels, paths = (one[order] for one in (self.hashes, self.label_keys, self.paths))
        clash = (hashes[:-1] == hashes[1:]) & (labels[:-1] != labels[1:])
        return list(zip(paths[:-1][clash], paths[1:][clash], strict=True))
