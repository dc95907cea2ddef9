"""Tables of fixed-size records, kept between runs and read through memory maps.

An entry is one file: the records, then their checksum. It appears by an atomic rename, so two runs
can share the folder. A run pins the entries that it uses, with a lock file of its own for each.
"""

import os
import re
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import chain
from pathlib import Path
from typing import IO, Any, NamedTuple, Self

import numpy as np
from xxhash import xxh3_64, xxh3_128_hexdigest

from imagerec.errors import ImagerecError
from imagerec.runtime.backend import Array
from imagerec.runtime.files import hold_lock
from imagerec.runtime.limits import CACHE_GB

IN_MEMORY_BYTES = 1 << 28  # An uncached table above this size goes to a temporary file.
_VERSION = 2  # Raise it when a decoder or a layer starts to give other values.
_CHECKSUM_BYTES = 8
_OUR_FILES = re.compile(r"[0-9a-f]{32}\.(rows|features|\w+\.(pin|part))")

Producer = Callable[[Array], Iterable[Array]]  # Places in the list of keys → runs of records


class Table(NamedTuple):
    records: Array
    rows: Array  # For each key, its record; -1 if the producer made none.


def default_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("imagerec", appauthor=False)


class Cache:
    """With no folder, nothing is kept. `note` is told if the folder cannot be used."""

    def __init__(
        self,
        folder: Path | None,
        limit_gb: float = CACHE_GB,
        note: Callable[[str], None] = lambda _: None,
    ) -> None:
        self.folder, self.limit, self.note = folder, limit_gb * 1e9, note
        self.held = ExitStack()  # What stays open until the run ends, such as its pins.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.held.close()

    def table(self, name: object, keys: Array, record: np.dtype[Any], produce: Producer) -> Table:
        """Return a record for each key. `produce` makes the missing ones and sets their `key`."""
        if self.folder and len(keys) * record.itemsize <= self.limit:
            with self._given_up_on_failure():
                return self._kept_table(*self._pinned(self.folder, name), keys, record, produce)
        return scratch_table(keys, record, produce, self.folder)

    def reserve(self, name: object, suffix: str) -> Path | None:
        """Return the file of an entry that the caller fills itself, or None without a cache."""
        if self.folder:
            with self._given_up_on_failure():
                entry = self._pinned(self.folder, name)[0].with_suffix(suffix)
                entry.touch(0o600)
                self.evict(self.limit)
                return entry
        return None

    def entries(self) -> dict[Path, int]:
        """Return each entry's size in bytes, the most recently used first."""
        found = []
        for file in (file for file in self._files() if file.suffix in (".rows", ".features")):
            with suppress(FileNotFoundError):  # Another run evicted it.
                found.append((file.stat().st_mtime, file, file.stat().st_size))
        return {file: size for _, file, size in sorted(found, reverse=True)}

    def evict(self, limit: float) -> None:
        """Delete what killed runs left, then the oldest unused entries down to `limit` bytes."""
        pinned = set()
        for pin in (file for file in self._files() if file.suffix == ".pin"):
            try:
                with hold_lock(pin, wait=0):
                    pin.with_suffix(".part").unlink(missing_ok=True)
            except TimeoutError:
                pinned.add(pin.name[:32])
        total = 0
        for entry, size in self.entries().items():
            if total + size > limit and entry.stem not in pinned:
                entry.unlink(missing_ok=True)
            else:
                total += size

    def _files(self) -> list[Path]:
        files = self.folder.iterdir() if self.folder and self.folder.is_dir() else []
        return [file for file in files if _OUR_FILES.fullmatch(file.name)]

    @contextmanager
    def _given_up_on_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            self.note(f"Going on without the cache in {self.folder}: {error.strerror}.")
            self.folder = None

    def _pinned(self, folder: Path, name: object) -> tuple[Path, Path]:
        """Return a table's file, and the lock file that keeps others from evicting it."""
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        entry = folder / f"{xxh3_128_hexdigest(ascii((_VERSION, name)).encode())}.rows"
        pin = entry.with_suffix(f".{os.urandom(6).hex()}.pin")
        self.held.enter_context(hold_lock(pin))
        return entry, pin

    def _kept_table(
        self, entry: Path, pin: Path, keys: Array, record: np.dtype[Any], produce: Producer
    ) -> Table:
        old = _table(_read_entry(entry, record), keys)
        made: Iterator[Array] = filter(len, produce(np.flatnonzero(old.rows < 0)))
        if (first := next(made, None)) is None:
            with suppress(OSError):
                os.utime(entry)
            return old

        interruptions: list[KeyboardInterrupt] = []
        made = _until_interrupted(made, interruptions)  # What is done by then is worth keeping.
        self.evict(self.limit - len(keys) * record.itemsize)
        part = pin.with_suffix(".part")
        try:
            with open(part, "xb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
                checksum = xxh3_64()
                for records in chain([first], made, _runs(old)):
                    file.write(records.data)
                    checksum.update(records.data)
                size = file.tell()
                file.write(checksum.digest())
            del old  # Windows replaces no file that is mapped.
            part.replace(entry)
        finally:
            part.unlink(missing_ok=True)
        if interruptions:
            raise interruptions[0]
        with open(entry, "rb") as stored:
            stored.seek(size)
            if stored.read() != checksum.digest():
                raise OSError(0, "another run has just filled it from changed files")
            return _table(_mapped(stored, record, size), keys)


def scratch_table(
    keys: Array, record: np.dtype[Any], produce: Producer, folder: Path | None = None
) -> Table:
    """Make a table that is not kept: in memory, or in a temporary file if it is large."""
    made = produce(np.arange(len(keys)))
    if len(keys) * record.itemsize <= IN_MEMORY_BYTES:
        records, count = np.empty(len(keys), record), 0
        for run in made:
            records[count : count + len(run)].view(np.uint8)[:] = run.view(np.uint8)
            count += len(run)
        return _table(records[:count], keys)
    try:
        if folder:
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=folder) as file:
            size = sum(file.write(run.data) for run in made)
            file.flush()
            return _table(_mapped(file, record, size), keys)
    except OSError as error:
        raise ImagerecError(
            f"Cannot write {len(keys) * record.itemsize / 1e9:.1f} GB of decoded images to"
            f" {folder or tempfile.gettempdir()}: {error.strerror}."
            f" Name a larger disk with {'--cache-dir' if folder else 'TMPDIR'}, or use a smaller"
            " --size."
        ) from None


def _until_interrupted(runs: Iterator[Array], caught: list[KeyboardInterrupt]) -> Iterator[Array]:
    try:
        yield from runs
    except KeyboardInterrupt as interruption:
        caught.append(interruption)


def _mapped(file: IO[bytes], record: np.dtype[Any], size: int) -> Array:
    count = size // record.itemsize
    return np.asarray(np.memmap(file, record, "r", shape=count)) if count else np.empty(0, record)


def _read_entry(entry: Path, record: np.dtype[Any]) -> Array:
    """Return the entry's records, or none if it is missing or damaged."""
    with suppress(FileNotFoundError), open(entry, "rb") as file:
        size = file.seek(0, os.SEEK_END) - _CHECKSUM_BYTES
        if size > 0:
            records = _mapped(file, record, size)
            file.seek(size)
            if xxh3_64(records.data).digest() == file.read():
                return records
    return np.empty(0, record)


def _table(records: Array, keys: Array) -> Table:
    if not len(records):
        return Table(records, np.full(len(keys), -1))
    held = np.array(records["key"])
    order = held.argsort()
    rows = order[held[order].searchsorted(keys).clip(max=len(held) - 1)]
    return Table(records, np.where(held[rows] == keys, rows, -1))


def _runs(table: Table) -> Iterator[Array]:
    """Yield the records that are still wanted, a few megabytes at a time."""
    rows = np.unique(table.rows[table.rows >= 0])
    step = max(1, (1 << 23) // table.records.itemsize)
    for start in range(0, len(rows), step):
        yield table.records[rows[start : start + step]]
