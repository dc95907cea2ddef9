"""Fits p = softmax(z / temperature + offsets), so that probabilities match frequencies.

This is temperature scaling (Guo et al., 2017) with an offset for each class. Each offset has a
Gaussian prior, so that a class with few held-out images keeps about what its share implies.
"""

from typing import NamedTuple

import numpy as np

from imagerec.runtime.backend import Array

LEAST_IMAGES = 10  # With fewer, a fit is worse than none.
DOUBTED_IMAGES = 1 / 3
SCALES = 0.02, 50.0  # The range of 1 / temperature.
TOLERANCE = 0.01  # A step that gains fewer nats than this, over all images, ends the search.


class Scaling(NamedTuple):
    scale: float  # 1 / temperature
    corrections: Array  # For each class, what its offset has beyond the log of its share.


def fit_scaling(
    evidence: Array, labels: Array, shares: Array, scale: float = 1.0, firmness: float = 0.0
) -> Scaling:
    """Fit to held-out images. `evidence` is their logits, without any lean to common classes.

    `shares` are the training set's. The fit itself adds the held-out images' own shares to the
    evidence, so its result does not depend on how those were sampled. The search starts at
    `scale`, and `firmness` is the precision of a prior that holds it there.
    """
    images, classes = evidence.shape
    counts, log_shares = np.bincount(labels, minlength=classes), np.log(shares)
    if images < LEAST_IMAGES:
        return Scaling(scale, np.zeros(classes))
    # A network overfits rare classes most, so their offsets may move further.
    precisions = 1 / (0.3**2 + (log_shares.max() - log_shares) ** 2 / 4)
    # The labels are doubted a little, as in Platt's method, so that faultless answers do not make
    # the model certain. The loss depends on them only through `label_z` and `counts`.
    doubt = DOUBTED_IMAGES / images
    z = (evidence - evidence.max(axis=1, keepdims=True)).astype(np.float32)
    label_z = (1 - doubt) * z[np.arange(images), labels].sum(dtype=float)
    label_z += doubt * (z @ (counts / images).astype(np.float32)).sum(dtype=float)
    sampling, prior_scale = np.log(counts + shares), scale

    def loss_and_step(scale: float, corrections: Array) -> tuple[float, float, Array]:
        """Return the loss, which is convex, and Newton's step for the scale and the corrections."""
        offsets = sampling + corrections
        p = z * np.float32(scale) + offsets.astype(np.float32)
        p -= (peaks := p.max(axis=1, keepdims=True))
        np.exp(np.maximum(p, -30, out=p), out=p)  # Subnormal numbers would be slow.
        p /= (totals := p.sum(axis=1, keepdims=True))
        loss = (peaks + np.log(totals)).sum(dtype=float) - scale * label_z - counts @ offsets
        loss += (precisions @ corrections**2 + firmness * (scale - prior_scale) ** 2) / 2

        expected = np.einsum("ij,ij->i", p, z)
        spread = z - expected[:, None]
        d_scale = expected.sum(dtype=float) - label_z + firmness * (scale - prior_scale)
        d_offsets = (answered := p.sum(axis=0)) - counts + precisions * corrections
        # Twice the diagonal of the offsets' Hessian bounds it, and is exact for two classes.
        diagonal = 2 * (answered - np.einsum("ij,ij->j", p, p)).clip(0) + precisions
        p *= spread
        mixed, curvature = p.sum(axis=0), np.vdot(p, spread) + firmness
        free_curvature = max(curvature - mixed @ (mixed / diagonal), 1e-9)
        step = (mixed @ (d_offsets / diagonal) - d_scale) / free_curvature
        step = np.clip(scale + step, max(SCALES[0], scale / 4), min(SCALES[1], scale * 4)) - scale
        return loss, float(step), -(d_offsets + mixed * step) / diagonal

    best, length = Scaling(scale, np.zeros(classes)), 1.0
    least, scale_step, steps = loss_and_step(*best)
    for _ in range(40):
        trial = Scaling(best.scale + length * scale_step, best.corrections + length * steps)
        found = loss_and_step(*trial)
        if abs(found[0] - least) < TOLERANCE:
            return trial
        if found[0] < least:
            best, length, (least, scale_step, steps) = trial, 1.0, found
        else:
            length /= 2
    return best
