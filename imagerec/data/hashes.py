"""Sets of hashes, held as sorted arrays."""

import numpy as np

from imagerec.runtime.backend import Array


def is_in(values: Array, ordered: Array) -> Array:
    """Do as `numpy.isin` does, without sorting the second array again for each batch."""
    found: Array = ordered.searchsorted(values, "right") > ordered.searchsorted(values)
    return found


def distinct(*parts: Array) -> Array:
    """Do as `numpy.unique` does, in a tenth of its time."""
    joined = np.sort(np.concatenate(parts))
    is_first = np.ones(len(joined), bool)
    is_first[1:] = joined[1:] != joined[:-1]
    values: Array = joined[is_first]
    return values
