"""Principal components, for the MLP's input and the CNN's first filters."""

import numpy as np

from imagerec.runtime.backend import Array, Random


def whitening(
    rows: Array, components: int, strength: float, random: Random, floor: float = 1e-4
) -> tuple[Array, Array]:
    """Fit W and b so that `rows` · W + b holds the leading components, with mean variance 1.

    Each component is scaled by its variance to the power -strength / 2. `floor` is the share of
    the mean variance that is added to each, so that noise is not blown up.
    """
    mean = rows.mean(axis=0)
    centred = rows - mean
    subspace = None
    if rows.shape[1] > 2 * components + 16:
        # Randomised range finding (Halko et al., 2011): two products lean a random basis towards
        # the leading components, and the exact decomposition then runs in that small space.
        subspace = random.standard_normal((rows.shape[1], components + 16), np.float32)
        for _ in range(2):
            subspace = _orthonormal(centred.T @ (centred @ subspace))
        centred = centred @ subspace
    variances, axes = np.linalg.eigh((centred.T @ centred).astype(np.float64) / len(rows))
    variances, axes = variances[::-1][:components].clip(0), axes[:, ::-1][:, :components]
    scales = (variances + floor * variances.mean() + 1e-12) ** (-strength / 2)
    scales /= np.sqrt((variances * scales**2).mean() + 1e-12)
    weight = (axes * scales).astype(np.float32)
    if subspace is not None:
        weight = subspace @ weight
    return weight, -mean @ weight


def _orthonormal(columns: Array) -> Array:
    """Orthonormalise through the Gram matrix, which is several times quicker than QR."""
    columns = columns.astype(np.float64)
    squares, axes = np.linalg.eigh(columns.T @ columns)
    basis: Array = columns @ (axes / np.sqrt(squares.clip(1e-14 * squares[-1] + 1e-30)))
    return basis.astype(np.float32)
