import os
from pathlib import Path

import numpy as np
import pytest
from helpers import Notes, weights, write_classes

import imagerec
from imagerec.data import cache, loading
from imagerec.data.cache import Cache
from imagerec.data.images import stream

RECORD = np.dtype([("key", "u8"), ("value", "u8", 124)])  # 1,000 bytes


@pytest.fixture
def decoded(monkeypatch):
    """The paths that training decodes, with files counting as settled at once."""
    paths, decode = [], stream.read_stored
    monkeypatch.setattr(loading, "SETTLING_NANOSECONDS", 0)
    monkeypatch.setattr(
        stream, "read_stored", lambda path, side: paths.append(path) or decode(path, side)
    )
    return paths


def train(**options):
    return imagerec.train("data", epochs=1, threads=1, **{"cache_dir": "cache"} | options)


def fill(store, name, count=10):
    def produce(missing):
        records = np.zeros(len(missing), RECORD)
        records["key"] = missing
        yield records

    return store.table(name, np.arange(count, dtype="u8"), RECORD, produce)


def test_only_new_and_changed_files_are_decoded_again(decoded):
    paths = write_classes("data", 5)
    train()
    train()
    assert len(decoded) == 15
    times = paths[0].stat()
    paths[0].write_bytes(write_classes("other", 1, seed=5)[0].read_bytes())
    os.utime(paths[0], ns=(times.st_atime_ns, times.st_mtime_ns))
    paths[1].unlink()
    train()
    assert decoded[15:] == [str(paths[0])]
    train(out="fresh.npz", cache=False, cache_dir=None)
    assert (weights() == weights("fresh.npz")).all()


def test_files_too_fresh_to_trust_are_decoded_again(decoded, monkeypatch):
    monkeypatch.setattr(loading, "SETTLING_NANOSECONDS", 10**12)
    write_classes("data", 5)
    train()
    train()
    assert len(decoded) == 30


@pytest.mark.parametrize("damage", [lambda b: b[:99], lambda b: b[:99] + b"!!" + b[101:]])
def test_the_cache_is_private_and_is_rebuilt_when_damaged(decoded, damage):
    write_classes("data", 5)
    train()
    (entry,) = Path("cache").iterdir()
    assert (entry.stat().st_mode | entry.parent.stat().st_mode) & 0o077 == 0
    entry.write_bytes(damage(entry.read_bytes()))
    train()
    assert len(decoded) == 30
    assert (weights() == weights("model.prev.npz")).all()


def test_an_unwritable_cache_is_done_without():
    write_classes("data", 5)
    Path("cache").touch()
    assert train(monitor=(notes := Notes())).images == 15
    assert "without the cache" in notes.text


def test_the_cache_is_bounded_but_spares_entries_in_use(run):
    def store():
        return Cache(Path("cache"), limit_gb=25e-6)

    with store() as busy:
        fill(busy, "busy")
        (in_use,) = busy.entries()
        Path("cache/notes.txt").touch()
        for name in "abc":
            with store() as other:
                fill(other, name)
        assert len(busy.entries()) <= 3
        assert "1 entry" in run("cache", "clear", "--cache-dir", "cache").stdout
        assert in_use.exists()
    run("cache", "clear", "--cache-dir", "cache")
    assert "0 entries" in run("cache", "info", "--cache-dir", "cache").stdout
    assert os.listdir("cache") == ["notes.txt"]


def test_large_uncached_data_is_mapped_from_a_temporary_file(monkeypatch):
    write_classes("data", 5)
    train()
    monkeypatch.setattr(cache, "IN_MEMORY_BYTES", 0)
    assert isinstance(fill(Cache(None), "").records.base, np.memmap)
    train(cache=False, cache_dir=None)
    assert (weights() == weights("model.prev.npz")).all()
