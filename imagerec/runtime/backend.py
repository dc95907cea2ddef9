"""The types of arrays and of random streams."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from numpy.random import Generator as Random
else:  # numpy.random takes 10 ms to import, and prediction draws nothing.
    Random = Any

type Array = NDArray[Any]

__all__ = ["Array", "Random", "random_stream"]


def random_stream(*key: int) -> Random:
    """Return the stream of random numbers that belongs to `key`, and to no other key."""
    # NumPy pads a short seed with zeros, so without its length (1,) would equal (1, 0).
    return np.random.default_rng([len(key), *key])
