"""Layers that act on each element alone."""

from dataclasses import dataclass

from imagerec.backend import Array, xp
from imagerec.nn.layer import Backward, Layer, Run


@dataclass(eq=False)
class Relu(Layer):
    """y = max(x, 0)."""

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        y = xp.maximum(x, 0)
        return y, lambda dy: dy * (y > 0)


@dataclass(eq=False)
class Sigmoid(Layer):
    """y = 1 / (1 + e⁻ˣ), computed as (1 + tanh(x/2)) / 2, which cannot overflow."""

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        y = 0.5 + 0.5 * xp.tanh(0.5 * x)
        return y, lambda dy: dy * y * (1 - y)


@dataclass(eq=False)
class Tanh(Layer):
    """y = tanh x."""

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        y = xp.tanh(x)
        return y, lambda dy: dy * (1 - y * y)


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
        kept = run.random.random(x.shape, xp.float32) >= self.rate
        mask = kept * x.dtype.type(1 / (1 - self.rate))
        return x * mask, lambda dy: dy * mask
