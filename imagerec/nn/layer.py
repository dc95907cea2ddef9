"""What every layer is, and what belongs to one pass through a network.

A shape names its batch axis with `BATCH`, and so tells the layouts apart:

    images   (BATCH, height, width, channels)   as they come from files
    planes   (height, width, BATCH, channels)   for convolution and pooling
    tokens   (BATCH, tokens, features)          for attention
    flat     (BATCH, features)
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np

from imagerec.nn.parameters import Parameter, Role, Scope, Shape
from imagerec.runtime.backend import Array, Random, random_stream

BATCH = -1
LONG_ROW = 512
NO_GRADIENT = np.empty(0)  # Stands for an input gradient that nothing will read.

Backward = Callable[[Array], Array]


class Run:
    """One pass. Without arguments it predicts, and keeps nothing for a backward pass."""

    def __init__(
        self,
        *,
        training: bool = False,
        gradient: Array | None = None,
        key: tuple[int, ...] = (),
        shard: tuple[int, int] = (0, 1),
        share: float = 1.0,
        first_trained: Layer | None = None,
    ) -> None:
        self.training = training
        self.gradient = gradient  # Laid out like the network's flat vector.
        self.key = key
        self.shard = shard  # Its number, and how many there are.
        self.share = share  # This pass's part of the whole batch.
        self.first_trained = first_trained  # Backpropagation ends at this layer.

    @cached_property
    def random(self) -> Random:
        return random_stream(*self.key)

    def own_rows(self, count: int) -> Array:
        """Return the rows of persistent state that this shard alone advances."""
        return np.arange(self.shard[0], count, self.shard[1])

    def accumulate(self, parameter: Parameter, gradient: Array) -> None:
        if self.gradient is not None and parameter.role != Role.FROZEN:
            self.gradient[parameter.span] += gradient.reshape(-1)


class Layer(ABC):
    """A dataclass whose fields describe it in full. It never changes its input."""

    def build(self, shape: Shape, scope: Scope) -> Shape:
        """Declare the parameters for inputs of `shape`, and return the output's shape."""
        return shape

    @abstractmethod
    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        """Return the output, and the function from its gradient to the input's gradient."""


def expect_layout(shape: Shape, *layouts: str) -> None:
    """Refuse an input that is in none of the named layouts."""
    batch_first = {2: "flat", 3: "tokens", 4: "images"}
    layout = batch_first[len(shape)] if shape[0] == BATCH else "planes"
    if layout not in layouts:
        raise ValueError(f"it takes {' or '.join(layouts)} input, but gets {layout}")


def sum_rows(x: Array) -> Array:
    """Sum over all axes but the last, as a matrix product: `sum` is slow on short rows."""
    rows = x.reshape(-1, x.shape[-1])
    return np.ones(len(rows), x.dtype) @ rows


def long_rows(x: Array) -> Array:
    """View `x` with its last axes merged into long rows, which NumPy's loops run through faster."""
    first = x.ndim - 1
    while first > 1 and (first == x.ndim - 1 or math.prod(x.shape[first:]) < LONG_ROW):
        first -= 1
    return x.reshape(-1, math.prod(x.shape[first:]))


def along_row(per_channel: Array, rows: Array) -> Array:
    """Repeat a value for each channel to the length of `long_rows`."""
    return per_channel[None].repeat(rows.shape[1] // len(per_channel), axis=0).reshape(-1)
