"""Small operations on rows of features."""

from collections.abc import Callable

import numpy as np

from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool

BLOCK = 1024  # Rows at a time, so that their products with a few hundred others stay in the cache.
TINY = 1e-12
# A backbone's first features describe the whole image, and judge likeness better than all of them.
LEADING_FEATURES = 768


def lengths(rows: Array) -> Array:
    """Never zero, so that one can divide by them."""
    result: Array = np.sqrt(np.vecdot(rows, rows) + TINY)
    return result


def unit(rows: Array) -> Array:
    """Scale each row to length 1, after which a dot product is a cosine."""
    result: Array = rows / lengths(rows)[:, None]
    return result


def map_blocks(function: Callable[[slice], Array], count: int, pool: ThreadPool) -> Array:
    """Join what `function` gives for each block of `count` rows."""
    blocks = [slice(start, start + BLOCK) for start in range(0, count, BLOCK)]
    return np.concatenate(pool.map(function, blocks))


def members_of(numbers: Array, count: int) -> list[Array]:
    """Return the places that hold each number from 0 to `count` - 1."""
    ends = np.bincount(numbers, minlength=count).cumsum()
    return np.split(numbers.argsort(kind="stable"), ends[:-1])
