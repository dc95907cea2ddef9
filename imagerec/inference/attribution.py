"""Which parts of an image drove an answer: fade sets of parts out, and regress the answer on them.

Gradients are too noisy for this in a transformer, and hiding one box at a time misses evidence that
other boxes repeat.
"""

import numpy as np

from imagerec.models.classifier import Classifier
from imagerec.runtime.backend import Array
from imagerec.runtime.threads import ThreadPool

COSTLY_ACTIVATIONS = 1 << 21  # Above this, a coarser grid keeps the wait to seconds.


def evidence(classifier: Classifier, image: Array, label: int, pool: ThreadPool) -> Array:
    """Share out among the pixels how far showing them raises the label above the other classes."""
    is_costly = classifier.network.activations > COSTLY_ACTIVATIONS
    cells, trials = (7, 60) if is_costly else (12, 1020)
    down, across = (_tents(side, min(cells, side)) for side in image.shape[:2])
    grid = down.shape[1], across.shape[1]
    signs = orthogonal_signs(trials, grid[0] * grid[1]).reshape(trials, *grid)
    # Each choice of cells comes with its opposite, which cancels the effects of pairs of cells.
    shown = np.concatenate([signs > 0, signs < 0]).astype(np.float32)
    blank = np.median(image, axis=(0, 1)).astype(np.float32)

    def leads(run: slice) -> Array:
        logits = classifier.logits(
            blank + (down @ shown[run] @ across.T)[..., None] * (image - blank)
        )
        return classifier.head.evidence(logits, label)

    with_cells, without = classifier.map_batches(leads, len(shown), pool).reshape(2, trials)
    effects = np.tensordot(with_cells - without, signs, 1) / trials  # Least squares.
    # Within a cell, the credit goes to the pixels that fading changes.
    change = np.abs(image - blank).sum(axis=2) + 1e-3
    rates = effects / (down.T @ change @ across)
    heat: Array = change * (down @ rates @ across.T)
    return heat


def orthogonal_signs(rows: int, columns: int) -> Array:
    """Return columns of Paley's Hadamard matrix. `rows` is a prime plus 1, and a multiple of 4.

    Orthogonal columns measure the cells nearly as well as twice as many random rows do.
    """
    prime = rows - 1
    signs = np.full(prime, -1.0)
    signs[np.arange(1, prime) ** 2 % prime] = 1  # The squares, modulo the prime.
    shifts = np.arange(prime)[:, None] - np.arange(columns)
    return np.vstack([np.ones(columns), signs[shifts % prime]])


def _tents(side: int, cells: int) -> Array:
    """Return each cell's share of each pixel. The shares blend, so a mask adds no edges."""
    places = ((np.arange(side) + 0.5) * cells / side - 0.5).clip(0, cells - 1)
    shares: Array = (1 - np.abs(places[:, None] - np.arange(cells))).clip(0)
    return shares.astype(np.float32)
