"""Restricted Boltzmann machines: what all kinds share, and the binary kind.

Every kind has the free energy  F(x) = visible(x) - Σ softplus(drive(Wᵀx)),  with p(h|x) the sigmoid
of the drive. So a kind need only give its drive, and what its hidden units send back down.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imagerec.nn.activations import Sigmoid, sigmoid, softplus
from imagerec.nn.generative.base import (
    Generative,
    Likelihood,
    Loss,
    Plain,
    bernoulli,
    log_mean_exp,
    squared_error,
)
from imagerec.nn.layer import BATCH, Backward, Run, expect_layout, sum_rows
from imagerec.nn.parameters import Role, Scope, Shape, small_normal, zeros
from imagerec.runtime.backend import Array, Random, random_stream
from imagerec.runtime.threads import ThreadPool

SAMPLING_STEPS = 2000
AIS_CHAINS, AIS_TEMPERATURES = 100, 10_000


class _Inference(NamedTuple):
    x: Array
    projections: Array  # Wᵀx
    hidden: Array  # p(h|x)
    drive_backward: Backward

    def rows_from(self, n: int) -> _Inference:
        return self._replace(x=self.x[n:], projections=self.projections[n:], hidden=self.hidden[n:])


@dataclass(eq=False)
class Boltzmann(Generative):
    """Learns from ∇F at the data minus ∇F at samples, which `steps` Gibbs steps draw.

    The steps start from the data (contrastive divergence), or continue `chains` persistent chains.
    """

    units: int
    steps: int = 1
    chains: int = 0

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "flat")
        weights = (shape[-1], self.units * self._projections_per_unit())
        self.weight = scope.parameter("weight", weights, Role.WEIGHT, small_normal, (1, 0))
        self.visible = scope.parameter("visible_bias", shape[-1:], Role.OFFSET, self._mean_logits)
        self.hidden = scope.parameter("hidden_bias", (self.units,), Role.OFFSET, zeros)
        self.particles = scope.parameter("chains", (self.chains, shape[-1]), Role.STATE, zeros)
        return (BATCH, self.units)

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        state = self._infer(x, run)

        def backward(dy: Array) -> Array:
            d_projections = state.drive_backward(dy * state.hidden * (1 - state.hidden))
            run.accumulate(self.weight, x.T @ d_projections)
            dx: Array = d_projections @ self.weight.value.T
            return dx

        return state.hidden, backward

    def free_energy(self, x: Array) -> Array:
        drive, _ = self._drive(x @ self.weight.value, Run())
        energies: Array = self._visible_energy(x) - softplus(drive).sum(axis=1)
        return energies

    def stages(self) -> list[tuple[Loss, float]]:
        return [(self.learn, 1.0)]

    def learn(self, x: Array, run: Run) -> Array:
        """Return the data's reconstruction error, since the loss itself cannot be computed."""
        observed = self._observed(x, run.random)
        both = (self._with_chains if self.chains else self._with_samples)(observed, run)
        self._add_contrast(both, len(x), run)
        few = slice(min(len(x), 8))  # Enough for the guard, at little cost.
        expected = self._expected_visible(both.projections[few], both.hidden[few])
        return np.asarray(squared_error(x[few], expected).mean())

    def reconstruct(self, x: Array) -> Array:
        return self._expected_visible(*self._infer(x, Run())[1:3])

    def sample(self, count: int, random: Random) -> Array:
        start = (
            self.particles.value if self.chains else self._visible_mean(0 * self.weight.value[:1])
        )
        state = self._infer(self._draw_visible(start[np.arange(count) % len(start)], random), Run())
        return self.reconstruct(self._walk(state, SAMPLING_STEPS, random))

    def filters(self) -> Array:
        return self.weight.value.T

    def _infer(self, x: Array, run: Run, projections: Array | None = None) -> _Inference:
        projections = x @ self.weight.value if projections is None else projections
        drive, backward = self._drive(projections, run)
        return _Inference(x, projections, sigmoid(drive), backward)

    def _with_chains(self, observed: Array, run: Run) -> _Inference:
        """Infer from the data and this shard's chains in one product, and advance the chains."""
        own = run.own_rows(self.chains)
        both = self._infer(np.concatenate([observed, self.particles.value[own]]), run)
        chains = both.rows_from(len(observed))
        change = np.zeros_like(self.particles.value)
        change[own] = self._model_sample(chains, run.random) - chains.x
        run.accumulate(self.particles, change)
        return both

    def _with_samples(self, observed: Array, run: Run) -> _Inference:
        """Infer from the data and from samples that start at it."""
        data = self._infer(observed, run)
        samples = self._model_sample(data, run.random)
        projections = np.concatenate([data.projections, samples @ self.weight.value])
        return self._infer(np.concatenate([observed, samples]), run, projections)

    def _add_contrast(self, both: _Inference, data_rows: int, run: Run) -> None:
        """Add the gradient of mean F(data) - mean F(model). The data's rows come first."""
        assert run.gradient is not None
        shares = np.full(len(both.x), -run.share / (len(both.x) - data_rows), both.x.dtype)
        shares[:data_rows] = run.share / data_rows
        run.accumulate(self.visible, shares @ self._visible_slope(both.x))
        d_projections = both.drive_backward(both.hidden * -shares[:, None])
        # Nothing else adds to this gradient, so the product is written straight to its place.
        d_weight = run.gradient[self.weight.span].reshape(self.weight.shape)
        np.matmul(both.x.T, d_projections, out=d_weight)

    def _walk(self, state: _Inference, steps: int, random: Random) -> Array:
        """Take Gibbs steps, and return the visible units."""
        for step in range(steps):
            down = self._down(state.projections, bernoulli(state.hidden, random), random)
            x = self._draw_visible(self._visible_mean(down), random)
            if step < steps - 1:
                state = self._infer(x, Run())
        return x

    def _expected_visible(self, projections: Array, hidden: Array) -> Array:
        return self._visible_mean(self._down(projections, hidden, None))

    # What the kinds change. These are the binary machine's.

    def _model_sample(self, start: _Inference, random: Random) -> Array:
        return self._walk(start, self.steps, random)

    def _projections_per_unit(self) -> int:
        return 1

    def _drive(self, projections: Array, run: Run) -> tuple[Array, Backward]:
        def backward(d_drive: Array) -> Array:
            run.accumulate(self.hidden, sum_rows(d_drive))
            return d_drive

        return projections + self.hidden.value, backward

    def _down(self, projections: Array, hidden: Array, random: Random | None) -> Array:
        """Return what multiplies W on the way down: a sample, or without `random` its mean."""
        return hidden

    def _visible_mean(self, down: Array) -> Array:
        return sigmoid((self.weight.value @ down.T).T + self.visible.value)

    def _draw_visible(self, mean: Array, random: Random) -> Array:
        return bernoulli(mean, random)

    def _observed(self, x: Array, random: Random) -> Array:
        return bernoulli(x, random)

    def _visible_energy(self, x: Array) -> Array:
        energies: Array = -x @ self.visible.value
        return energies

    def _visible_slope(self, x: Array) -> Array:
        """∂F/∂b"""
        return -x


@dataclass(eq=False)
class Rbm(Boltzmann):
    """E = -xᵀWh - bᵀx - cᵀh, all binary. With `perturb`, samples come from perturb-and-MAP."""

    perturb: bool = False

    def likelihood(self, pool: ThreadPool) -> Likelihood:
        halves = pool.map(
            lambda n: self.anneal(AIS_CHAINS // 2, random_stream(n), AIS_TEMPERATURES), range(2)
        )
        log_partition = log_mean_exp(np.concatenate(halves))
        return lambda x, _: {"nats_by_ais": self.free_energy(x) + log_partition}

    def as_plain_layers(self) -> list[Plain]:
        return [Plain(self.weight.value, self.hidden.value, Sigmoid())]

    def anneal(self, chains: int, random: Random, temperatures: int) -> Array:
        """Return each chain's estimate of log Z, by annealed importance sampling (Neal, 2001).

        The path runs from independent pixels with the model's own means to the model itself.
        """
        weight, bias = self.weight.value, self.visible.value
        means = self.sample(chains, random).mean(axis=0).clip(0.01, 0.99)
        start = np.log(means / (1 - means))
        estimates = np.full(chains, softplus(start).sum() + self.units * math.log(2), np.float64)
        x = bernoulli(means[None].repeat(chains, axis=0), random)
        for step in range(temperatures):
            before, beta = step / temperatures, (step + 1) / temperatures
            drive = x @ weight + self.hidden.value
            estimates += (beta - before) * (x @ (bias - start))
            estimates += (softplus(beta * drive) - softplus(before * drive)).sum(axis=1)
            hidden = bernoulli(sigmoid(beta * drive), random)
            x = bernoulli(sigmoid(beta * (hidden @ weight.T + bias) + (1 - beta) * start), random)
        return estimates

    def _model_sample(self, start: _Inference, random: Random) -> Array:
        if not self.perturb:
            return super()._model_sample(start, random)
        # Fix logistic noise on the biases, then descend that energy by thresholding each side.
        x, projections, weight = start.x, start.projections, self.weight.value
        visible = self.visible.value + _logistic(x.shape, random)
        hidden = self.hidden.value + _logistic(projections.shape, random)
        for step in range(self.steps):
            on = ((x @ weight if step else projections) + hidden > 0).astype(x.dtype)
            x = (on @ weight.T + visible > 0).astype(x.dtype)
        return x


def _logistic(shape: Shape, random: Random) -> Array:
    uniform = random.random(shape, np.float32).clip(1e-7)
    noise: Array = np.log(uniform / (1 - uniform))
    return noise
