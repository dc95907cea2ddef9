"""Restricted Boltzmann machines with real pixels, or with gated hidden units."""

import math
from dataclasses import dataclass

from imagerec.nn.activations import Sigmoid, sigmoid, softplus
from imagerec.nn.generative.base import Plain, bernoulli, normal, squared_error
from imagerec.nn.generative.rbm import Boltzmann
from imagerec.nn.layer import Backward, Run, sum_rows
from imagerec.nn.parameters import Role, Scope, Shape, ones, zeros
from imagerec.runtime.backend import Array, Random


@dataclass(eq=False)
class GaussianRbm(Boltzmann):
    """E = Σ (x - b)² / 2s² - (x / s²)ᵀWh - cᵀh, for real x and a fixed deviation s."""

    deviation: float = 0.25

    def as_plain_layers(self) -> list[Plain]:
        return [Plain(self.weight.value / self.deviation**2, self.hidden.value, Sigmoid())]

    def _mean_logits(self, *_: object) -> Array:
        return self.mean_image

    def _drive(self, projections: Array, run: Run) -> tuple[Array, Backward]:
        drive, backward = super()._drive(projections / self.deviation**2, run)
        return drive, lambda d_drive: backward(d_drive) / self.deviation**2

    def _visible_mean(self, down: Array) -> Array:
        means: Array = down @ self.weight.value.T + self.visible.value
        return means

    def _draw_visible(self, mean: Array, random: Random) -> Array:
        draws: Array = mean + self.deviation * normal(mean, random)
        return draws

    def _observed(self, x: Array, random: Random) -> Array:
        return x

    def _visible_energy(self, x: Array) -> Array:
        return squared_error(x, self.visible.value) / (2 * self.deviation**2)

    def _visible_slope(self, x: Array) -> Array:
        slopes: Array = (self.visible.value - x) / self.deviation**2
        return slopes


@dataclass(eq=False)
class SpikeSlabRbm(Boltzmann):
    """Each binary spike h gates a real slab s, of mean μ and a fixed precision α. With a = Wᵀx:

    p(h|x) = σ(c + μa + a² / 2α),  p(s|x, h) = N(h (μ + a/α), 1/α),  p(x|s, h) = σ(b + W(s∘h)).
    """

    precision: float = 20.0

    def build(self, shape: Shape, scope: Scope) -> Shape:
        self.slab_mean = scope.parameter("slab_mean", (self.units,), Role.OFFSET, ones)
        return super().build(shape, scope)

    def _drive(self, projections: Array, run: Run) -> tuple[Array, Backward]:
        a, mean = projections, self.slab_mean.value
        drive, add_bias_gradient = super()._drive(a * (mean + a / (2 * self.precision)), run)

        def backward(d_drive: Array) -> Array:
            run.accumulate(self.slab_mean, sum_rows(d_drive * a))
            d_projections: Array = add_bias_gradient(d_drive) * (mean + a / self.precision)
            return d_projections

        return drive, backward

    def _down(self, projections: Array, hidden: Array, random: Random | None) -> Array:
        slabs = self.slab_mean.value + projections / self.precision
        if random:
            slabs += normal(slabs, random) / math.sqrt(self.precision)
        gated: Array = hidden * slabs
        return gated


@dataclass(eq=False)
class SubspaceRbm(Boltzmann):
    """Each gate h opens K = `group` binary units s (Tomczak and Gonczarek). With a = D + Wᵀx:

    p(h|x) = σ(c - K log 2 + Σₖ softplus(aₖ)),  p(sₖ|x, h) = σ(h aₖ),  p(x|h, s) = σ(b + W(h∘s)).
    """

    group: int = 3

    def build(self, shape: Shape, scope: Scope) -> Shape:
        self.offsets = scope.parameter("unit_bias", (self.group * self.units,), Role.OFFSET, zeros)
        return super().build(shape, scope)

    def _projections_per_unit(self) -> int:
        return self.group

    def _grouped(self, projections: Array) -> Array:
        """Return a, as (batch, K, gates)."""
        inputs: Array = projections + self.offsets.value
        return inputs.reshape(len(inputs), self.group, self.units)

    def _drive(self, projections: Array, run: Run) -> tuple[Array, Backward]:
        a = self._grouped(projections)
        pooled = softplus(a).sum(axis=1) - self.group * math.log(2)
        drive, add_bias_gradient = super()._drive(pooled, run)

        def backward(d_drive: Array) -> Array:
            d_a: Array = (add_bias_gradient(d_drive)[:, None] * sigmoid(a)).reshape(len(a), -1)
            run.accumulate(self.offsets, sum_rows(d_a))
            return d_a

        return drive, backward

    def _down(self, projections: Array, hidden: Array, random: Random | None) -> Array:
        units = sigmoid(self._grouped(projections))  # Those of a closed gate reach nothing.
        gated: Array = hidden[:, None] * (bernoulli(units, random) if random else units)
        return gated.reshape(len(hidden), -1)
