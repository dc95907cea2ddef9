"""Layers that act on each element alone."""

from dataclasses import dataclass

import numpy as np

from imagerec.nn.layer import Backward, Layer, Run, long_rows
from imagerec.runtime.backend import Array


def sigmoid(x: Array) -> Array:
    """1 / (1 + e⁻ˣ), computed as (1 + tanh(x/2)) / 2, which cannot overflow."""
    y = 0.5 * x
    np.tanh(y, out=y)
    y *= 0.5
    y += 0.5
    return y


def softplus(x: Array) -> Array:
    """log(1 + eˣ), without overflow."""
    y: Array = np.log(1 + np.exp(-np.abs(x)))
    y += np.maximum(x, 0)
    return y


@dataclass(eq=False)
class Relu(Layer):
    """y = max(x, 0)."""

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        rows = long_rows(x)  # Against a row of zeros, `maximum` is twice as quick as against 0.
        y = np.maximum(rows, np.zeros(rows.shape[1], x.dtype)).reshape(x.shape)
        return y, lambda dy: dy * (y > 0)


@dataclass(eq=False)
class Sigmoid(Layer):
    """y = 1 / (1 + e⁻ˣ)."""

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        y = sigmoid(x)
        return y, lambda dy: dy * y * (1 - y)


@dataclass(eq=False)
class Tanh(Layer):
    """y = tanh x."""

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        y = np.tanh(x)
        return y, lambda dy: dy * (1 - y * y)


@dataclass(eq=False)
class Gelu(Layer):
    """y = x Φ(x), within 3e-5. NumPy has no erf, so 2Φ(x) - 1 is tanh(x (a + bx² + cx⁴))."""

    A, B, C = 0.797507884, 0.037005646, -0.000351517  # A minimax fit.
    LARGEST_SQUARE = 50.0  # Here tanh has saturated, and beyond it the polynomial would turn.
    PIECE = 1 << 16  # Values that stay in the cache through all the steps.

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        flat, y = x.reshape(-1), np.empty(x.size, x.dtype)
        for start in range(0, x.size, self.PIECE):
            piece = flat[start : start + self.PIECE]
            twice_phi = self._tanh(piece, np.minimum(piece * piece, self.LARGEST_SQUARE))
            twice_phi += 1
            twice_phi *= piece
            np.multiply(twice_phi, 0.5, out=y[start : start + self.PIECE])

        def backward(dy: Array) -> Array:
            squares = np.minimum(x * x, self.LARGEST_SQUARE)
            tanh = self._tanh(x, squares)
            slope = self.A + squares * (3 * self.B + 5 * self.C * squares)
            dx: Array = dy * 0.5 * (1 + tanh + x * (1 - tanh * tanh) * slope)
            return dx

        return y.reshape(x.shape), backward

    def _tanh(self, x: Array, squares: Array) -> Array:
        inner = squares * self.C
        inner += self.B
        inner *= squares
        inner += self.A
        inner *= x
        np.tanh(inner, out=inner)
        return inner


@dataclass(eq=False)
class Dropout(Layer):
    """In training, zero each element with probability `rate`; scale the rest by 1 / (1 - rate)."""

    rate: float

    def __post_init__(self) -> None:
        if not 0 <= self.rate < 1:
            raise ValueError("rate must be at least 0 and below 1")

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        if not run.training:
            return x, lambda dy: dy
        kept = run.random.random(x.shape, np.float32) >= self.rate
        mask = kept * x.dtype.type(1 / (1 - self.rate))
        return x * mask, lambda dy: dy * mask
