"""3×3 convolution with stride 1 and padding 1 in few multiplications (Lavin and Gray, 2016).

Along one axis, a tile of m outputs is  Aᵀ[(G·filter) ∘ (Bᵀ·inputs)]:  m + 2 products in place of
3m. On planes, (height, width, batch, channels), every transform is a small matrix times long
contiguous rows, and the products become one batched matrix product over the channels. The
backward pass is the transpose of each step.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from imagerec.runtime.backend import Array


class Transforms(NamedTuple):
    """The matrices for one tile length m. Each has m + 2 rows, one for each point."""

    inputs: Array  # Bᵀ without its first and last column, which are unit vectors.
    filters: Array  # G
    outputs: Array  # A


@cache
def _transforms(tile: int, dtype: Any) -> Transforms:
    """Build the Toom-Cook matrices, which evaluate polynomials at 0, at m more points and at ∞."""
    pairs = (tile + 1) // 2
    # Points in pairs ±p, spread geometrically around 1, keep the rounding error low.
    magnitudes = [1.85 ** (pair - (pairs - 1) / 2) for pair in range(pairs)]
    points = [0.0, *(sign * size for size in magnitudes for sign in (1, -1))][: tile + 1]

    def evaluation(coefficients: int) -> Array:
        at_infinity = np.eye(coefficients)[-1]
        return np.vstack([np.vander(points, coefficients, increasing=True), at_infinity])

    inputs = np.linalg.inv(evaluation(tile + 2)).T[:, 1:-1]
    matrices = (inputs, evaluation(3), evaluation(tile))
    return Transforms(*(np.ascontiguousarray(matrix, dtype) for matrix in matrices))


@cache
def _filter_transform(tile_height: int, tile_width: int, dtype: Any) -> Array:
    return np.kron(_transforms(tile_width, dtype).filters, _transforms(tile_height, dtype).filters)[
        :, [0, 3, 6, 1, 4, 7, 2, 5, 8]  # Points go width first, but taps go height first.
    ].copy()


@cache
def best_tile(side: int, longest: int) -> int:
    """Return the tile length that needs the fewest products, and then the least padding."""

    def cost(tile: int) -> tuple[int, int]:
        tiles = math.ceil(side / tile)
        return tiles * (tile + 2), tiles * tile

    return min(range(1, longest + 1), key=cost)


def _spread(matrix: Array, x: Array, overlap: bool) -> Array:
    """(outer, tiles, m, inner, row) → (points, outer, tiles, inner, row)."""
    outer, tiles, _, inner, row = x.shape
    y = np.empty((len(matrix), outer, tiles, inner, row), x.dtype)
    np.matmul(matrix, x.transpose(0, 1, 3, 2, 4), out=y.transpose(1, 2, 3, 0, 4))
    if overlap and tiles > 1:  # A tile's two neighbours reach only the points 0 and ∞.
        y[0, :, 1:] += x[:, :-1, -1]
        y[-1, :, :-1] += x[:, 1:, 0]
    return y


def _gather(matrix: Array, y: Array, overlap: bool) -> Array:
    """The transpose of `_spread`."""
    _, outer, tiles, inner, row = y.shape
    x = np.empty((outer, tiles, matrix.shape[1], inner, row), y.dtype)
    np.matmul(matrix.T, y.transpose(1, 2, 3, 0, 4), out=x.transpose(0, 1, 3, 2, 4))
    if overlap and tiles > 1:
        x[:, :-1, -1] += y[0, :, 1:]
        x[:, 1:, 0] += y[-1, :, :-1]
    return x


class Tiling:
    """Moves planes of one size to (points, tiles × batch, channels) and back."""

    def __init__(self, height: int, width: int, longest_tile: int, dtype: Any) -> None:
        self.height, self.width = height, width
        self.tile = best_tile(height, longest_tile), best_tile(width, longest_tile)
        self.rows, self.columns = math.ceil(height / self.tile[0]), math.ceil(width / self.tile[1])
        self.padded = self.rows * self.tile[0], self.columns * self.tile[1]
        down, across = (_transforms(length, dtype) for length in self.tile)
        self.inputs, self.outputs = (down.inputs, across.inputs), (down.outputs, across.outputs)
        self.taps = _filter_transform(*self.tile, dtype)  # (points, 9)

    def spread(self, x: Array, matrices: tuple[Array, Array], overlap: bool) -> Array:
        *_, batch, channels = x.shape
        if self.padded != (self.height, self.width):
            x, unpadded = np.zeros((*self.padded, batch, channels), x.dtype), x
            x[: self.height, : self.width] = unpadded
        row = batch * channels
        x = _spread(matrices[0], x.reshape(1, self.rows, self.tile[0], -1, row), overlap)
        x = _spread(matrices[1], x.reshape(-1, self.columns, self.tile[1], 1, row), overlap)
        return x.reshape(len(self.taps), -1, channels)

    def gather(self, y: Array, matrices: tuple[Array, Array], overlap: bool) -> Array:
        channels = y.shape[-1]
        row = y[0].size // (self.rows * self.columns)
        y = _gather(matrices[1], y.reshape(len(matrices[1]), -1, self.columns, 1, row), overlap)
        y = _gather(matrices[0], y.reshape(len(matrices[0]), 1, self.rows, -1, row), overlap)
        return y.reshape(*self.padded, -1, channels)[: self.height, : self.width]

    def filters(self, weight: Array) -> Array:
        """(3, 3, in, out) → (points, in, out)."""
        transformed = np.empty((len(self.taps), *weight.shape[2:]), weight.dtype)
        # A product for each input channel: OpenBLAS runs small ones without repacking them.
        by_channel = np.ascontiguousarray(weight.reshape(9, *weight.shape[2:]).swapaxes(0, 1))
        np.matmul(self.taps, by_channel, out=transformed.swapaxes(0, 1))
        return transformed

    def untransformed(self, d_filters: Array) -> Array:
        """The transpose of `filters`: (points, in, out) → (9, in, out)."""
        by_channel: Array = self.taps.T @ d_filters.swapaxes(0, 1)
        return by_channel.swapaxes(0, 1)


def convolve(
    x: Array, weight: Array, longest_tile: int
) -> tuple[Array, Callable[[Array, bool], tuple[Array, Array | None]]]:
    """Return the output, and a function to the weight's and, if wanted, the input's gradient."""
    tiling = Tiling(x.shape[0], x.shape[1], longest_tile, x.dtype)
    tiles = tiling.spread(x, tiling.inputs, overlap=True)
    y = tiling.gather(tiles @ tiling.filters(weight), tiling.outputs, overlap=False)

    def backward(dy: Array, to_input: bool) -> tuple[Array, Array | None]:
        d_products = tiling.spread(dy, tiling.outputs, overlap=False)
        d_weight = tiling.untransformed(tiles.transpose(0, 2, 1) @ d_products)
        if not to_input:
            return d_weight, None
        # Transforming the transposed filters anew is quicker than a product with a transpose.
        d_tiles = d_products @ tiling.filters(weight.transpose(0, 1, 3, 2))
        return d_weight, tiling.gather(d_tiles, tiling.inputs, overlap=True)

    return y, backward
