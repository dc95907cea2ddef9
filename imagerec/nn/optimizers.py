"""Update rules. Each works in place on one piece of the flat vector and keeps its own state."""

import math
from abc import ABC, abstractmethod
from functools import reduce

import numpy as np

from imagerec.runtime.backend import Array


class Rule(ABC):
    """Updates `values` from a gradient, which it may overwrite."""

    slots = 1  # Arrays of state, each the size of the values.

    def __init__(self, values: Array, state: Array, momentum: float, decay: float) -> None:
        self.values, self.state = values, state
        self.momentum, self.decay = momentum, decay

    @abstractmethod
    def update(self, gradient: Array, rate: float, step: int) -> None:
        """Take the step that has `step` steps before it."""

    def _shrink(self, rate: float) -> None:
        """Decoupled weight decay: w ← (1 - rate · decay) w."""
        if self.decay:
            self.values *= 1 - rate * self.decay

    def _look_ahead(self, gradient: Array) -> Array:
        """Nesterov momentum: v ← μv + g, and the direction is g + μv."""
        velocity = self.state[0]
        velocity *= self.momentum
        velocity += gradient
        gradient += self.momentum * velocity
        return gradient


class Sgd(Rule):
    """Gradient descent with Nesterov momentum."""

    def update(self, gradient: Array, rate: float, step: int) -> None:
        direction = self._look_ahead(gradient)
        direction *= rate
        self._shrink(rate)
        self.values -= direction


class AdamW(Rule):
    """w ← w - rate · m̂ / (√v̂ + ε), for debiased running means m̂ of g and v̂ of g²."""

    slots = 2
    beta2, epsilon = 0.99, 1e-8

    def update(self, gradient: Array, rate: float, step: int) -> None:
        # The state holds decaying sums; the factors that make means of them are scalars.
        total, squares = self.state[:2]
        to_mean = (1 - self.momentum) / (1 - self.momentum ** (step + 1))
        to_root_mean = math.sqrt((1 - self.beta2) / (1 - self.beta2 ** (step + 1)))
        total *= self.momentum
        total += gradient
        squares *= self.beta2
        squares += np.square(gradient, out=gradient)
        change = np.sqrt(squares, out=gradient)
        change += self.epsilon / to_root_mean
        np.divide(total, change, out=change)
        change *= rate * to_mean / to_root_mean
        self._shrink(rate)
        self.values -= change


class Muon(Rule):
    """Momentum, orthogonalised, on a (fan-in, outputs) matrix (Jordan et al., 2024)."""

    rate_factor = 10  # So that one learning rate suits both this rule and AdamW.

    def update(self, gradient: Array, rate: float, step: int) -> None:
        direction = orthogonalise(self._look_ahead(gradient).reshape(self.values.shape))
        direction *= self.rate_factor * rate
        self._shrink(rate)
        self.values -= direction


class FilterMuon(Muon):
    """Muon on filters, which in place of weight decay are held at a mean length of 1."""

    def _shrink(self, rate: float) -> None:
        self.values *= math.sqrt(self.values.shape[1]) / np.linalg.norm(self.values)


class RunningMean(Rule):
    """Follows a statistic of the batches, which arrives in place of a gradient."""

    def update(self, gradient: Array, rate: float, step: int) -> None:
        self.values += max(1 / (step + 1), 0.1) * (gradient - self.values)


class Advance(Rule):
    """Moves persistent state by the change that arrives in place of a gradient."""

    def update(self, gradient: Array, rate: float, step: int) -> None:
        self.values += gradient


def orthogonalise(matrix: Array, steps: int = 3) -> Array:
    """Push the singular values towards 1 by Newton-Schulz steps X ← X (a + bA + cA²), A = XᵀX.

    The steps run on the small Gram matrix A, so that only two products involve X itself.
    """
    is_wide = matrix.shape[0] < matrix.shape[1]
    gram = matrix @ matrix.T if is_wide else matrix.T @ matrix
    squared_norm = np.trace(gram) + 1e-20
    gram /= squared_norm
    identity = np.eye(len(gram), dtype=gram.dtype)
    factors = []
    for step in range(steps):
        factors.append(3.4445 * identity - 4.775 * gram + 2.0315 * (gram @ gram))
        if step < steps - 1:
            gram = factors[-1] @ gram @ factors[-1]
    combined = reduce(np.matmul, factors) / np.sqrt(squared_norm)
    result: Array = combined.T @ matrix if is_wide else matrix @ combined
    return result
