"""Layers that shift and scale each channel."""

from dataclasses import dataclass

import numpy as np

from imagerec.nn.layer import Backward, Layer, Run, along_row, long_rows, sum_rows
from imagerec.nn.parameters import Role, Scope, Shape, ones, zeros
from imagerec.runtime.backend import Array

BATCH_NORM_EPSILON, LAYER_NORM_EPSILON = 1e-5, 1e-6
FAR_FROM_ZERO = 10  # In deviations. With such a mean, E[x²] - mean² loses two of its seven digits.


def _affine(x: Array, scale: Array, shift: Array) -> Array:
    """Return x · scale + shift, for one scale and one shift to a channel."""
    rows = long_rows(x)
    y: Array = rows * along_row(scale, rows)
    y += along_row(shift, rows)
    return y.reshape(x.shape)


def _channel_dot(a: Array, b: Array) -> Array:
    """Return Σ a · b for each channel."""
    return sum_rows(np.einsum("ij,ij->j", long_rows(a), long_rows(b)).reshape(-1, a.shape[-1]))


def _moments(x: Array) -> tuple[Array, Array]:
    """Return each channel's mean and its variance as E[x²] - mean², which needs no copy of x."""
    count = x.size // x.shape[-1]
    mean = sum_rows(x) / count
    return mean, np.maximum(_channel_dot(x, x) / count - mean * mean, 0)


@dataclass(eq=False)
class Standardise(Layer):
    """y = (x - mean) / deviation for each channel, with fixed statistics. Takes integers too."""

    def build(self, shape: Shape, scope: Scope) -> Shape:
        self.mean = scope.parameter("mean", shape[-1:], Role.FROZEN, zeros)
        self.deviation = scope.parameter("deviation", shape[-1:], Role.FROZEN, ones)
        return shape

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        scale = 1 / self.deviation.value
        return _affine(x, scale, -self.mean.value * scale), lambda dy: dy * scale


@dataclass(eq=False)
class BatchNorm(Layer):
    """y = weight · (x - mean) / √(variance + ε) + bias, for each channel.

    Training takes the statistics from the batch, prediction from their running averages.
    """

    def build(self, shape: Shape, scope: Scope) -> Shape:
        self.weight = scope.parameter("weight", shape[-1:], Role.OFFSET, ones)
        self.bias = scope.parameter("bias", shape[-1:], Role.OFFSET, zeros)
        self.mean = scope.parameter("running_mean", shape[-1:], Role.STATISTIC, zeros)
        self.variance = scope.parameter("running_var", shape[-1:], Role.STATISTIC, ones)
        return shape

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        count = x.size // x.shape[-1]
        mean, variance = self.mean.value, self.variance.value
        if run.training:
            mean, variance = _moments(x)
            run.accumulate(self.mean, mean * run.share)
            if (mean * mean > FAR_FROM_ZERO**2 * (variance + BATCH_NORM_EPSILON)).any():
                x = x - mean  # The output and the gradients are the same for a centred input.
                mean, variance = _moments(x)
            run.accumulate(self.variance, variance * run.share)
        precision = 1 / np.sqrt(variance + BATCH_NORM_EPSILON)
        scale = self.weight.value * precision

        def backward(dy: Array) -> Array:
            d_bias = sum_rows(dy)
            d_weight = (_channel_dot(dy, x) - mean * d_bias) * precision
            run.accumulate(self.weight, d_weight)
            run.accumulate(self.bias, d_bias)
            if run.training:  # Every element also moved the batch's mean and variance.
                slope = d_weight * precision / count
                dx = _affine(x, -slope, mean * slope - d_bias / count)
                dx += dy
            else:
                dx = dy.copy()
            rows = long_rows(dx)
            rows *= along_row(scale, rows)
            return rows.reshape(x.shape)

        return _affine(x, scale, self.bias.value - mean * scale), backward


@dataclass(eq=False)
class LayerNorm(Layer):
    """y = weight · (x - mean) / √(variance + ε) + bias, with statistics over the last axis."""

    def build(self, shape: Shape, scope: Scope) -> Shape:
        self.weight = scope.parameter("weight", shape[-1:], Role.OFFSET, ones)
        self.bias = scope.parameter("bias", shape[-1:], Role.OFFSET, zeros)
        return shape

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        features = x.shape[-1]
        normal = x - (x @ np.full(features, 1 / features, x.dtype))[..., None]
        precision = 1 / np.sqrt(
            np.vecdot(normal, normal)[..., None] / features + LAYER_NORM_EPSILON
        )
        normal *= precision
        y = normal * self.weight.value
        y += self.bias.value

        def backward(dy: Array) -> Array:
            run.accumulate(self.weight, sum_rows(dy * normal))
            run.accumulate(self.bias, sum_rows(dy))
            d_normal = dy * self.weight.value
            along = np.vecdot(d_normal, normal)[..., None] / features
            dx: Array = precision * (d_normal - d_normal.mean(-1, keepdims=True) - normal * along)
            return dx

        return y, backward
