"""Convolution over planes."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np

from imagerec.nn import winograd
from imagerec.nn.layer import (
    BATCH,
    NO_GRADIENT,
    Backward,
    Layer,
    Run,
    along_row,
    expect_layout,
    long_rows,
    sum_rows,
)
from imagerec.nn.parameters import Role, Scope, Shape, near_identity, zeros
from imagerec.runtime.backend import Array

# Rounding error grows with the tile, to about 2e-5 at 8, which training does not notice.
LONGEST_TILE_IN_TRAINING, LONGEST_TILE_IN_PREDICTION = 8, 7
CACHED_WINDOW_VALUES = 1 << 17


def window_grid(shape: Shape, size: int, stride: int, padding: int) -> tuple[int, int]:
    """Count the windows that fit down and across planes of `shape`."""
    expect_layout(shape, "planes")
    down, across = ((side + 2 * padding - size) // stride + 1 for side in shape[:2])
    if min(down, across) < 1:
        raise ValueError(f"a window of {size} does not fit its {shape[1]}×{shape[0]} input")
    return down, across


def windows(x: Array, size: int, stride: int, padding: int) -> Array:
    """View planes as (down, across, batch, size, size, channels): what each output sees."""
    if size == 1 and not padding:
        return x[::stride, ::stride, :, None, None]
    height, width, batch, channels = x.shape
    # With the batch first, each row of a window is one contiguous run to copy.
    padded = np.zeros((batch, height + 2 * padding, width + 2 * padding, channels), x.dtype)
    padded[:, padding : padding + height, padding : padding + width] = x.transpose(2, 0, 1, 3)
    views = np.lib.stride_tricks.sliding_window_view(padded, (size, size), axis=(1, 2))
    return views[:, ::stride, ::stride].transpose(1, 2, 0, 4, 5, 3)


@dataclass(eq=False)
class Conv(Layer):
    """y[i, j] = Σ x[i · stride + u - padding, j · stride + v - padding] W[u, v] + b.

    The default padding keeps the size of the planes when the stride is 1 and `size` is odd.
    """

    channels: int
    size: int = 3
    stride: int = 1
    padding: int | None = None
    bias: bool = False

    def build(self, shape: Shape, scope: Scope) -> Shape:
        self.margin = (self.size - 1) // 2 if self.padding is None else self.padding
        grid = window_grid(shape, self.size, self.stride, self.margin)
        filters = (self.size, self.size, shape[-1], self.channels)
        self.weight = scope.parameter(
            "weight", filters, Role.FILTER, near_identity, stored_axes=(3, 2, 0, 1)
        )
        if self.bias:
            self.offset = scope.parameter("bias", (self.channels,), Role.OFFSET, zeros)
        return (*grid, BATCH, self.channels)

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        if self._suits_winograd(x):
            longest = LONGEST_TILE_IN_TRAINING if run.training else LONGEST_TILE_IN_PREDICTION
            y, gradients = winograd.convolve(x, self.weight.value, longest)
        else:
            y, gradients = self._by_windows(x)
        if self.bias:
            rows = long_rows(y)
            rows += along_row(self.offset.value, rows)
            y = rows.reshape(y.shape)

        def backward(dy: Array) -> Array:
            d_weight, dx = gradients(dy, self is not run.first_trained)
            run.accumulate(self.weight, d_weight)
            if self.bias:
                run.accumulate(self.offset, sum_rows(dy))
            return NO_GRADIENT if dx is None else dx

        return y, backward

    def _suits_winograd(self, x: Array) -> bool:
        """The transforms pay off given enough channels, and enough pixels for the filters' own."""
        height, width, batch, channels = x.shape
        is_plain = (self.size, self.stride, self.margin) == (3, 1, 1)
        return is_plain and channels >= 8 and height * width * batch >= max(256, 2 * channels)

    def _by_windows(
        self, x: Array
    ) -> tuple[Array, Callable[[Array, bool], tuple[Array, Array | None]]]:
        """Convolve as one matrix product of all windows with the filters."""
        size, stride, margin = self.size, self.stride, self.margin
        height, width, batch, channels = x.shape
        seen, filters = (
            windows(x, size, stride, margin),
            self.weight.value.reshape(-1, self.channels),
        )
        down, across = seen.shape[:2]
        y = np.empty((down, across * batch, self.channels), x.dtype)
        # Copy out a few rows of windows at a time, so that they are multiplied from the cache.
        step = max(1, max(CACHED_WINDOW_VALUES, 4 * filters.size) // seen[0].size)
        for top in range(0, down, step):
            rows = seen[top : top + step].reshape(-1, len(filters))
            np.matmul(rows, filters, out=y[top : top + step].reshape(-1, self.channels))

        def gradients(dy: Array, to_input: bool) -> tuple[Array, Array | None]:
            dy = dy.reshape(-1, self.channels)
            d_filters = seen.reshape(-1, len(filters)).T @ dy
            if not to_input:
                return d_filters, None
            dx = np.zeros((height + 2 * margin, width + 2 * margin, batch, channels), dy.dtype)
            for u, v in product(range(size), repeat=2):
                tap = dx[u::stride, v::stride][:down, :across]
                tap += (dy @ self.weight.value[u, v].T).reshape(tap.shape)
            return d_filters, dx[margin : margin + height, margin : margin + width]

        return y.reshape(down, across, batch, self.channels), gradients
