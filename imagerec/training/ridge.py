"""Ridge regression from features to labels, which gives a linear head in one step.

On a backbone's features it is as accurate as logistic regression, and more so with many classes.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from imagerec.models.heads.head import Loss
from imagerec.runtime.backend import Array

CHUNK = 2048  # Rows held at a time.
USUAL_GAIN, LEAST_GAIN = 6.0, 2.0
PRIOR_DEVIATION = 5.0  # How far a calibration's three numbers are expected to be from the usual.


class Calibration(NamedTuple):
    """logits = gain · outputs + biases."""

    gain: float
    biases: Array
    loss: float


def solve_ridge(
    rows: Callable[[Array], Array], examples: Array, outputs: Array, penalties: Sequence[float]
) -> list[Array]:
    """For each λ, minimise |XW + b - outputs|² + λ|W|², where X = rows(examples).

    Return each W with b as a further row. With X and Y centred, W = Xᵀ(XXᵀ + λI)⁻¹Y, which is cheap
    with few examples, or (XᵀX + λI)⁻¹XᵀY, which takes any number of them a chunk at a time.
    """
    count = max(1, len(examples))
    x_mean = np.sum([rows(chunk).sum(axis=0) for chunk in chunks(examples)], axis=0) / count
    y_mean = outputs.sum(axis=0) / count
    if len(examples) <= len(x_mean):
        x = rows(examples) - x_mean
        gram = x @ x.T
        solutions = [x.T @ _solve(gram, penalty, outputs - y_mean) for penalty in penalties]
    else:
        gram = np.zeros((len(x_mean), len(x_mean)), np.float32)
        moments = np.zeros((len(x_mean), len(y_mean)), np.float32)
        for chunk, y in zip(chunks(examples), chunks(outputs), strict=True):
            x = rows(chunk) - x_mean
            gram += x.T @ x
            moments += x.T @ y
        solutions = [_solve(gram, penalty, moments) for penalty in penalties]
    return [np.vstack([weights, y_mean - x_mean @ weights]) for weights in solutions]


def apply_ridge(solution: Array, x: Array) -> Array:
    outputs: Array = x @ solution[:-1] + solution[-1]
    return outputs


def chunks(array: Array) -> list[Array]:
    return np.split(array, range(CHUNK, len(array), CHUNK))


def _solve(gram: Array, penalty: float, right: Array) -> Array:
    system = gram.astype(np.float64)
    system.flat[:: len(system) + 1] += penalty
    return np.linalg.solve(system, right).astype(np.float32)


def fit_calibration(outputs: Array, targets: Array, counts: Array, loss: Loss) -> Calibration:
    """Find the gain and the biases that turn held-out outputs into the logits of least loss.

    A class's bias is a + b · log(its count), since regression shrinks the outputs of rare classes.
    The gain, a and b are drawn to their usual values, which decide when there are few examples.
    """
    log_counts = np.log(np.maximum(counts, 1))
    log_counts -= log_counts.mean()
    usual, pull = np.array([USUAL_GAIN, 0, 0]), 1 / (PRIOR_DEVIATION**2 * len(outputs))

    def measure(values: Array) -> tuple[float, Array]:
        gain, a, b = values
        cost, d_logits = loss(gain * outputs + a + b * log_counts, targets)
        d_biases, away = d_logits.sum(axis=0), values - usual
        slopes = np.array([np.vdot(d_logits, outputs), d_biases.sum(), d_biases @ log_counts])
        return float(cost) + pull * (away @ away) / 2, slopes + pull * away

    values, (cost, slopes) = usual, measure(usual)
    for _ in range(20):  # Newton's method. A step that overshoots is halved.
        curvature = np.array([measure(values + one)[1] - slopes for one in 1e-3 * np.eye(3)]) / 1e-3
        step = np.linalg.solve(curvature, slopes)
        while np.abs(step).max() > 0.01 and measure(values - step)[0] > cost:
            step /= 2
        if np.abs(step).max() <= 0.01:
            break
        cost, slopes = measure(values := values - step)
    gain, a, b = values.tolist()
    return Calibration(max(LEAST_GAIN, gain), (a + b * log_counts).astype(np.float32), cost)
