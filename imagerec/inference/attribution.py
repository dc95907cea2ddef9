"""Which parts of an image drove an answer: fade random parts out, and regress the answer on them.

Gradients are too noisy for this in a transformer, and hiding one box at a time misses evidence that
other boxes repeat.
"""

from imagerec.models.classifier import Classifier
from imagerec.runtime.backend import Array, random_stream, xp
from imagerec.runtime.threads import ThreadPool

COSTLY_ACTIVATIONS = 1 << 21  # Above this, a coarser grid keeps the wait to seconds.


def evidence(classifier: Classifier, image: Array, label: int, pool: ThreadPool) -> Array:
    """Share out among the pixels how far showing them raises the label above the other classes."""
    is_costly = classifier.network.activations > COSTLY_ACTIVATIONS
    cells, trials = (7, 128) if is_costly else (12, 1024)
    down, across = (_tents(side, min(cells, side)) for side in image.shape[:2])
    signs = random_stream(0).choice([-1.0, 1.0], (trials, down.shape[1], across.shape[1]))
    # Each choice of cells comes with its opposite, which cancels the effects of pairs of cells.
    shown = xp.concatenate([signs > 0, signs < 0]).astype(xp.float32)
    blank = xp.median(image, axis=(0, 1)).astype(xp.float32)

    def leads(run: slice) -> Array:
        logits = classifier.logits(
            blank + (down @ shown[run] @ across.T)[..., None] * (image - blank)
        )
        lead: Array = logits[:, label] - logits.mean(axis=1)
        return lead

    with_cells, without = classifier.map_batches(leads, len(shown), pool).reshape(2, trials)
    effects, *_ = xp.linalg.lstsq(signs.reshape(trials, -1), with_cells - without)
    # Within a cell, the credit goes to the pixels that fading changes.
    change = xp.abs(image - blank).sum(axis=2) + 1e-3
    rates = effects.reshape(signs.shape[1:]) / (down.T @ change @ across)
    heat: Array = change * (down @ rates @ across.T)
    return heat


def _tents(side: int, cells: int) -> Array:
    """Return each cell's share of each pixel. The shares blend, so a mask adds no edges."""
    places = ((xp.arange(side) + 0.5) * cells / side - 0.5).clip(0, cells - 1)
    shares: Array = (1 - xp.abs(places[:, None] - xp.arange(cells))).clip(0)
    return shares.astype(xp.float32)
