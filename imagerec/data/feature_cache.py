"""Features by the hash of their image, so that any command finds them under any file name."""

import threading
from contextlib import closing, suppress

import numpy as np
from xxhash import xxh3_64_digest

from imagerec.data.cache import Cache
from imagerec.runtime.backend import Array


class FeatureCache:
    """One entry of the cache, as an SQLite file that several threads and runs can add to.

    The features can always be computed again, so any failure only counts as a miss.
    """

    def __init__(self, cache: Cache, name: object) -> None:
        self._lock, self._room, self._database = threading.Lock(), cache.limit, None
        if not (path := cache.reserve(name, ".features")):
            return
        import sqlite3

        self._failures = suppress(sqlite3.Error)
        self._room -= path.stat().st_size
        for _ in range(2):
            database = sqlite3.connect(
                path, timeout=1, isolation_level=None, check_same_thread=False
            )
            try:
                database.executescript(_SET_UP)
            except sqlite3.OperationalError:  # It is locked, or the disk is full.
                database.close()
                break
            except sqlite3.DatabaseError:  # It is damaged, so empty it.
                database.close()
                path.write_bytes(b"")
            else:
                self._database = cache.held.enter_context(closing(database))
                break

    def read(self, image_hash: np.uint64, features: Array) -> bool:
        """Fill `features`, and return whether the cache had them."""
        if self._database:
            with self._lock, self._failures:
                query = "SELECT features, checksum FROM features WHERE image = ?"
                for stored, checksum in self._database.execute(query, [_signed(image_hash)]):
                    if len(stored) == features.nbytes and xxh3_64_digest(stored) == checksum:
                        features[...] = np.frombuffer(stored, features.dtype).reshape(
                            features.shape
                        )
                        return True
        return False

    def write(self, image_hash: np.uint64, features: Array) -> None:
        if self._database and features.nbytes < self._room:
            row = _signed(image_hash), (stored := features.tobytes()), xxh3_64_digest(stored)
            with self._lock, self._failures:
                self._room -= features.nbytes
                self._database.execute("INSERT OR REPLACE INTO features VALUES (?, ?, ?)", row)


# Checksums catch what a crash leaves half written, so nothing needs to wait for the disk.
_SET_UP = """
    PRAGMA synchronous = OFF;
    PRAGMA journal_mode = MEMORY;
    CREATE TABLE IF NOT EXISTS features (image INTEGER PRIMARY KEY, features BLOB, checksum BLOB);
"""


def _signed(image_hash: np.uint64) -> int:
    """SQLite's integers have a sign."""
    return int(image_hash) - 2**63
