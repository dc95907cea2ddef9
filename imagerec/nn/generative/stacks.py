"""Boltzmann machines with several hidden layers."""

import math
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np

from imagerec.nn.activations import Sigmoid, sigmoid
from imagerec.nn.combinators import build_chain, chain
from imagerec.nn.generative.base import Generative, Loss, Plain, bernoulli, squared_error
from imagerec.nn.generative.rbm import SAMPLING_STEPS, Rbm
from imagerec.nn.layer import BATCH, Backward, Layer, Run, expect_layout, sum_rows
from imagerec.nn.parameters import Role, Scope, Shape, small_normal, zeros
from imagerec.runtime.backend import Array, Random


@dataclass(eq=False)
class Dbn(Generative):
    """A deep belief network: RBMs trained in turn, each on the features of the one below."""

    layers: list[Layer]

    def build(self, shape: Shape, scope: Scope) -> Shape:
        if not self.layers or not all(isinstance(layer, Rbm) for layer in self.layers):
            raise ValueError("its layers must be one or more rbm")
        self.machines = cast(list[Rbm], self.layers)
        shape = build_chain(self.layers, shape, scope.child("layers"))
        self.machines[0].visible.initialise = self._mean_logits
        for machine in self.machines[1:]:
            machine.visible.initialise = zeros
        return shape

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        return chain(self.layers, x, run)

    def stages(self) -> list[tuple[Loss, float]]:
        def learn(level: int, x: Array, run: Run) -> Array:
            return self.machines[level].learn(chain(self.layers[:level], x, Run())[0], run)

        return [(partial(learn, level), 1 / len(self.layers)) for level in range(len(self.layers))]

    def reconstruct(self, x: Array) -> Array:
        return self._pass_down(self.machines, self(x, Run())[0])

    def sample(self, count: int, random: Random) -> Array:
        *lower, top = self.machines
        return self._pass_down(lower, top.sample(count, random))

    def filters(self) -> Array:
        return self.machines[0].filters()

    def as_plain_layers(self) -> list[Plain]:
        return [plain for machine in self.machines for plain in machine.as_plain_layers()]

    @staticmethod
    def _pass_down(machines: list[Rbm], units: Array) -> Array:
        for machine in reversed(machines):
            units = sigmoid(units @ machine.weight.value.T + machine.visible.value)
        return units


@dataclass(eq=False)
class Dbm(Generative):
    """A deep Boltzmann machine:  E = -Σ (uₖ - mₖ)ᵀWₖ(uₖ₊₁ - mₖ₊₁) - Σ bₖᵀuₖ,  with u₀ the pixels.

    Centring each layer on a fixed mean m lets all layers train together from the start (Montavon
    and Müller, 2012). Mean field gives the data's statistics, and persistent chains the model's.
    The features come from one upward pass, which a classifier can take over as dense layers. They
    also classify a little better than those of mean field.
    """

    units: tuple[int, ...]
    chains: int
    steps: int = 1

    MEAN_FIELD_SWEEPS = 4
    HIDDEN_BIAS = -2.0  # Hidden units start mostly off, and are centred there.

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "flat")
        self.sizes = sizes = (shape[-1], *self.units)
        self.weights = [
            scope.parameter(f"weight_{k}", pair, Role.WEIGHT, small_normal, (1, 0))
            for k, pair in enumerate(pairwise(sizes))
        ]

        def sparse(_: Random, shape: Shape) -> Array:
            return np.full(shape, self.HIDDEN_BIAS)

        self.biases = [
            scope.parameter(f"bias_{k}", (size,), Role.OFFSET, sparse if k else self._mean_logits)
            for k, size in enumerate(sizes)
        ]
        self.centre = scope.parameter("centre", sizes[:1], Role.FROZEN, lambda *_: self.mean_image)
        self.particles = scope.parameter("chains", (self.chains, sum(sizes)), Role.STATE, zeros)
        return (BATCH, sizes[-1])

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        layers = self._upward(x)

        def backward(dy: Array) -> Array:
            for k in reversed(range(len(self.units))):
                d_input = dy * layers[k + 1] * (1 - layers[k + 1])
                run.accumulate(self.biases[k + 1], sum_rows(d_input))
                d_input *= self._gain(k)
                run.accumulate(self.weights[k], self._centred(layers, k).T @ d_input)
                dy = d_input @ self.weights[k].value.T
            return dy

        return layers[-1], backward

    def stages(self) -> list[tuple[Loss, float]]:
        return [(self._learn, 1.0)]

    def conditional(self, layers: list[Array], k: int) -> Array:
        """Return p(uₖ = 1) given its neighbours."""
        total = self.biases[k].value
        if k > 0:
            total = total + self._centred(layers, k - 1) @ self.weights[k - 1].value
        if k < len(self.units):
            total = total + self._centred(layers, k + 1) @ self.weights[k].value.T
        return sigmoid(total)

    def mean_field(self, x: Array) -> list[Array]:
        layers = self._upward(x)
        for _ in range(self.MEAN_FIELD_SWEEPS):
            for k in range(1, len(layers)):
                layers[k] = self.conditional(layers, k)
        return layers

    def add_contrast(self, data: list[Array], model: list[Array], run: Run) -> None:
        """Add the gradient of mean E(data) - mean E(model)."""
        for layers, sign in ((data, -1), (model, 1)):
            weight = sign * run.share / len(layers[0])
            for bias, units in zip(self.biases, layers, strict=True):
                run.accumulate(bias, weight * sum_rows(units))
            for k, matrix in enumerate(self.weights):
                above = weight * self._centred(layers, k + 1)
                run.accumulate(matrix, self._centred(layers, k).T @ above)

    def reconstruct(self, x: Array) -> Array:
        return self.conditional(self.mean_field(x), 0)

    def sample(self, count: int, random: Random) -> Array:
        start = self.particles.value[np.arange(count) % self.chains]
        return self.conditional(self._walk(start, SAMPLING_STEPS, random), 0)

    def filters(self) -> Array:
        return self.weights[0].value.T

    def as_plain_layers(self) -> list[Plain]:
        origin = [np.zeros(size, np.float32) for size in self.sizes]
        weights = [self._gain(k) * weight.value for k, weight in enumerate(self.weights)]
        return [
            Plain(weight, self.biases[k + 1].value + self._centred(origin, k) @ weight, Sigmoid())
            for k, weight in enumerate(weights)
        ]

    def _learn(self, x: Array, run: Run) -> Array:
        data, own = self.mean_field(bernoulli(x, run.random)), run.own_rows(self.chains)
        model = self._walk(before := self.particles.value[own], self.steps, run.random)
        change = np.zeros_like(self.particles.value)
        change[own] = np.hstack(model) - before
        run.accumulate(self.particles, change)
        self.add_contrast(data, model, run)
        return np.asarray(squared_error(x[:8], self.conditional([u[:8] for u in data], 0)).mean())

    def _walk(self, particles: Array, steps: int, random: Random) -> list[Array]:
        layers = np.hsplit(particles, np.cumsum(self.sizes[:-1]))
        for _ in range(steps):
            for k in range(len(layers)):
                layers[k] = bernoulli(self.conditional(layers, k), random)
        return layers

    def _upward(self, x: Array) -> list[Array]:
        layers = [x]
        for k, weight in enumerate(self.weights):
            from_below = self._gain(k) * (self._centred(layers, k) @ weight.value)
            layers.append(sigmoid(from_below + self.biases[k + 1].value))
        return layers

    def _gain(self, k: int) -> float:
        """Scale the input from below, to make up for the input from above that a pass up lacks.

        Salakhutdinov and Larochelle (2010) double it in all layers but the top. With centred units
        that overshoots the mean-field values, and 1.5 is a compromise. Checkpoints rely on it.
        """
        return 1.0 if k == len(self.units) - 1 else 1.5

    def _centred(self, layers: list[Array], k: int) -> Array:
        centre = 1 / (1 + math.exp(-self.HIDDEN_BIAS)) if k else self.centre.value
        centred: Array = layers[k] - centre
        return centred
