"""An encoder and a decoder: trained to reconstruct, or to raise a bound on the likelihood."""

from dataclasses import dataclass
from functools import partial
from typing import cast

import numpy as np

from imagerec.nn.activations import sigmoid
from imagerec.nn.combinators import build_chain, chain
from imagerec.nn.dense import Dense
from imagerec.nn.generative.base import (
    Generative,
    Likelihood,
    Loss,
    Plain,
    bernoulli,
    log_mean_exp,
    normal,
    squared_error,
)
from imagerec.nn.generative.latent import draw_latent, pixel_nats
from imagerec.nn.layer import BATCH, Backward, Layer, Run
from imagerec.nn.parameters import Scope, Shape
from imagerec.runtime.backend import Array, Random
from imagerec.runtime.threads import ThreadPool

IMPORTANCE_SAMPLES = 1000
GREEDY_SHARE = 0.15  # Of the run, for training one pair of layers at a time.


@dataclass(eq=False)
class Coder(Generative):
    """`layers` encode: pairs of a dense layer and its activation, then one more dense layer."""

    layers: list[Layer]
    decoder: list[Layer]

    def build(self, shape: Shape, scope: Scope) -> Shape:
        code = self._code_shape(build_chain(self.layers, shape, scope.child("layers")))
        if build_chain(self.decoder, code, scope.child("decoder")) != shape:
            raise ValueError("its decoder does not give an image")
        last = [layer for layer in self.decoder if isinstance(layer, Dense)][-1]
        last.bias.initialise = self._mean_logits
        self.code_size = code[-1]
        return code

    def filters(self) -> Array:
        return cast(Dense, self.layers[0]).weight.value.T

    def as_plain_layers(self) -> list[Plain]:
        """Leave out the code, which is too narrow for a classifier."""
        pairs = zip(cast(list[Dense], self.layers[::2]), self.layers[1::2], strict=False)
        return [Plain(dense.weight.value, dense.bias.value, after) for dense, after in pairs]

    def _code_shape(self, encoded: Shape) -> Shape:
        return encoded


@dataclass(eq=False)
class Autoencoder(Coder):
    """Minimises the squared error, pair of layers by pair and then as a whole.

    The decoder mirrors the encoder, with an activation after every dense layer.
    """

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        return chain(self.layers, x, run)

    def stages(self) -> list[tuple[Loss, float]]:
        pairs = len(self.decoder) // 2
        greedy = [(partial(self.loss, n, n + 1), GREEDY_SHARE / pairs) for n in range(pairs)]
        return [*greedy, (partial(self.loss, 0, pairs), 1 - GREEDY_SHARE)]

    def loss(self, first: int, end: int, x: Array, run: Run) -> Array:
        """Reconstruct the input of the pair `first` through the pairs before `end`."""
        x, _ = chain(self.layers[: 2 * first], x, Run())
        last = len(self.decoder)
        layers = self.layers[2 * first : 2 * end] + self.decoder[last - 2 * end : last - 2 * first]
        run.first_trained = layers[0]
        y, backward = chain(layers, x, run)
        backward((y - x) * (2 * run.share / len(x)))
        return np.asarray(squared_error(x, y).mean())

    def reconstruct(self, x: Array) -> Array:
        return chain(self.layers + self.decoder, x, Run())[0]

    def sample(self, count: int, random: Random) -> Array:
        raise ValueError("an autoencoder has no distribution over its codes")


@dataclass(eq=False)
class Vae(Coder):
    """Minimises -E[log p(x|z)] + KL(q(z|x) ‖ N(0, I)) (Kingma and Welling, 2014).

    The encoder gives the code's means and log-variances, and the decoder the pixels' logits.
    """

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        moments, backward = chain(self.layers, x, run)
        return moments[:, : self.code_size], lambda dy: backward(np.hstack([dy, 0 * dy]))

    def stages(self) -> list[tuple[Loss, float]]:
        # With the divergence at full weight from the start, the decoder can learn to ignore z.
        return [(partial(self.loss, 0.2), 0.04), (partial(self.loss, 1.0), 0.96)]

    def loss(self, strictness: float, x: Array, run: Run) -> Array:
        run.first_trained = self.layers[0]
        return np.asarray(self._bound(bernoulli(x, run.random), run, run.random, strictness).mean())

    def decode(self, codes: Array) -> Array:
        return sigmoid(chain(self.decoder, codes, Run())[0])

    def reconstruct(self, x: Array) -> Array:
        return self.decode(self(x, Run())[0])

    def sample(self, count: int, random: Random) -> Array:
        return self.decode(random.standard_normal((count, self.code_size), np.float32))

    def likelihood(self, pool: ThreadPool) -> Likelihood:
        return lambda x, random: {
            "nats_bound": self._bound(x, Run(), random),
            "nats_by_importance_sampling": np.array([self._importance(one, random) for one in x]),
        }

    def _code_shape(self, encoded: Shape) -> Shape:
        return (BATCH, encoded[-1] // 2)

    def _bound(self, x: Array, run: Run, random: Random, strictness: float = 1.0) -> Array:
        moments, encoder_backward = chain(self.layers, x, run)
        code, divergence, latent_backward = draw_latent(moments, random)
        logits, decoder_backward = chain(self.decoder, code, run)
        if run.gradient is not None:
            weight = run.share / len(x)
            d_code = decoder_backward((sigmoid(logits) - x) * weight)
            encoder_backward(latent_backward(d_code, weight * strictness))
        bounds: Array = pixel_nats(logits, x) + strictness * divergence
        return bounds

    def _importance(self, image: Array, random: Random) -> Array:
        """Return -log mean p(x|z) p(z) / q(z|x), over draws from q."""
        mean, log_variance = np.hsplit(chain(self.layers, image[None], Run())[0], 2)
        noise = normal(mean.repeat(IMPORTANCE_SAMPLES, axis=0), random)
        codes = mean + np.exp(log_variance / 2) * noise
        log_ratios = (noise**2 + log_variance - codes**2).sum(axis=1) / 2
        return -log_mean_exp(log_ratios - pixel_nats(chain(self.decoder, codes, Run())[0], image))
