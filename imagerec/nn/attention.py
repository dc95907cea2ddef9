"""Layers over tokens, (batch, tokens, features), as a vision transformer uses them."""

import math
from dataclasses import dataclass

from imagerec.nn.layer import BATCH, Backward, Layer, Run, expect_layout
from imagerec.nn.parameters import Role, Scope, Shape, scaled_normal
from imagerec.runtime.backend import Array, xp


@dataclass(eq=False)
class Tokens(Layer):
    """Planes → a class token, then a token for each position, each plus a learned embedding."""

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "planes")
        height, width, _, channels = shape
        tokens = (1 + height * width, channels)
        self.embedding = scope.parameter("embedding", tokens, Role.OFFSET, scaled_normal)
        return (BATCH, *tokens)

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        *_, batch, channels = shape = x.shape
        y = self.embedding.value[None].repeat(batch, axis=0)
        y[:, 1:] += x.reshape(-1, batch, channels).swapaxes(0, 1)

        def backward(dy: Array) -> Array:
            run.accumulate(self.embedding, dy.sum(axis=0))
            return dy[:, 1:].swapaxes(0, 1).reshape(shape)

        return y, backward


@dataclass(eq=False)
class ClassToken(Layer):
    """Tokens → (batch, features): the first token alone."""

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "tokens")
        return (BATCH, shape[-1])

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        others = x.shape[1] - 1
        return x[:, 0], lambda dy: xp.pad(dy[:, None], [(0, 0), (0, others), (0, 0)])


@dataclass(eq=False)
class Attention(Layer):
    """y = softmax(QKᵀ / √d) V for each head. The input holds Q, K and V side by side."""

    heads: int

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "tokens")
        if shape[-1] % (3 * self.heads):
            raise ValueError(f"{shape[-1]} features do not divide into 3 × {self.heads} heads")
        return (*shape[:-1], shape[-1] // 3)

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        batch, tokens, features = x.shape
        depth = features // (3 * self.heads)

        def by_head(array: Array) -> Array:
            """(batch, tokens, features) → (parts, batch, heads, tokens, depth), as a view."""
            return array.reshape(batch, tokens, -1, self.heads, depth).transpose(2, 0, 3, 1, 4)

        queries, keys, values = by_head(x)
        queries = queries / math.sqrt(depth)
        ones = xp.ones((1, tokens), x.dtype)

        def weights(index: tuple[int, ...] | slice) -> tuple[Array, Array]:
            """Return softmax's numerators, (keys, queries), and its denominators, (queries, 1)."""
            # With keys down the rows, each reduction runs over long contiguous rows.
            scores = keys[index] @ queries[index].swapaxes(-1, -2)
            scores -= scores.max(axis=-2, keepdims=True)
            xp.exp(scores, out=scores)
            return scores, (ones @ scores).swapaxes(-1, -2)

        y = xp.empty((batch, tokens, features // 3), x.dtype)
        outputs = by_head(y)[0]
        for head in xp.ndindex(batch, self.heads):  # One head's scores fit in the cache.
            numerators, denominators = weights(head)
            xp.divide(numerators.T @ values[head], denominators, out=outputs[head])

        def backward(dy: Array) -> Array:
            numerators, denominators = weights(slice(None))
            shares = numerators.swapaxes(-1, -2) / denominators  # (queries, keys)
            d_outputs = by_head(dy)[0]
            d_shares = d_outputs @ values.swapaxes(-1, -2)
            d_scores = shares * (d_shares - (shares * d_shares).sum(axis=-1, keepdims=True))
            dx = xp.empty(x.shape, x.dtype)
            d_queries, d_keys, d_values = by_head(dx)
            d_queries[...] = d_scores @ keys / math.sqrt(depth)
            d_keys[...] = d_scores.swapaxes(-1, -2) @ queries
            d_values[...] = shares.swapaxes(-1, -2) @ d_outputs
            return dx

        return y, backward
