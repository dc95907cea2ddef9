"""Pooling over planes. Square windows are pooled down the height, then across the width."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from imagerec.nn.convolution import window_grid
from imagerec.nn.layer import BATCH, Backward, Layer, Run, expect_layout
from imagerec.nn.parameters import Scope, Shape
from imagerec.runtime.backend import Array


@dataclass(eq=False)
class WindowPool(Layer):
    """Reduces each window to one value. The stride defaults to the window's size."""

    size: int = 2
    stride: int | None = None
    padding: int = 0

    filler: ClassVar[float]

    def build(self, shape: Shape, scope: Scope) -> Shape:
        self.step = self.size if self.stride is None else self.stride
        if self.step < 1 or 2 * self.padding > self.size:
            raise ValueError("its stride must be positive, and its padding at most half its size")
        return (*window_grid(shape, self.size, self.step, self.padding), BATCH, shape[-1])

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        height, width = x.shape[:2]
        if margin := self.padding:
            x = np.pad(x, [(margin, margin)] * 2 + [(0, 0)] * 2, constant_values=self.filler)
        x, down_backward = self._along(0, x)
        y, across_backward = self._along(1, x)

        def backward(dy: Array) -> Array:
            dx = down_backward(across_backward(dy))
            return dx[margin : margin + height, margin : margin + width]

        return y, backward

    def _along(self, axis: int, x: Array) -> tuple[Array, Backward]:
        last_start = x.shape[axis] - self.size
        taps = [
            (slice(None),) * axis + (slice(offset, offset + last_start + 1, self.step),)
            for offset in range(self.size)
        ]
        values = [x[tap] for tap in taps]
        y = self._reduce(values)

        def backward(dy: Array) -> Array:
            if self.step == self.size:  # Windows tile the axis, so each element is written once.
                dx = np.empty(x.shape, dy.dtype)
                dx.swapaxes(0, axis)[y.shape[axis] * self.size :] = 0
                self._share_out(dy, values, y, [dx[tap] for tap in taps])
                return dx
            shares = [np.empty_like(dy) for _ in taps]
            self._share_out(dy, values, y, shares)
            dx = np.zeros(x.shape, dy.dtype)
            for tap, share in zip(taps, shares, strict=True):
                dx[tap] += share
            return dx

        return y, backward

    @abstractmethod
    def _reduce(self, values: list[Array]) -> Array:
        """Combine the arrays that hold each window's first value, its second, and so on."""

    @abstractmethod
    def _share_out(self, dy: Array, values: list[Array], y: Array, shares: list[Array]) -> None:
        """Write each value's gradient to `shares`."""


@dataclass(eq=False)
class MaxPool(WindowPool):
    """The largest value of each window. Of equal values, the first takes the gradient."""

    filler = -np.inf

    def _reduce(self, values: list[Array]) -> Array:
        y: Array = np.maximum(values[0], values[-1])
        for value in values[1:-1]:
            np.maximum(y, value, out=y)
        return y

    def _share_out(self, dy: Array, values: list[Array], y: Array, shares: list[Array]) -> None:
        unclaimed = dy
        for value, share in zip(values[:-1], shares, strict=False):
            np.multiply(unclaimed, value == y, out=share)
            unclaimed = np.subtract(unclaimed, share, out=shares[-1])
        if unclaimed is dy:
            shares[-1][...] = dy


@dataclass(eq=False)
class AveragePool(WindowPool):
    """The mean of each window, in which padding counts as zeros."""

    filler = 0.0

    def _reduce(self, values: list[Array]) -> Array:
        return sum(values[1:], start=values[0]) / self.size

    def _share_out(self, dy: Array, values: list[Array], y: Array, shares: list[Array]) -> None:
        for share in shares:
            np.divide(dy, self.size, out=share)


@dataclass(eq=False)
class GlobalPool(Layer):
    """Planes → (batch, channels), by the mean over all positions."""

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "planes")
        return (BATCH, shape[-1])

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        shape, positions = x.shape, x.shape[0] * x.shape[1]
        return x.mean(axis=(0, 1)), lambda dy: np.broadcast_to(dy / positions, shape)
