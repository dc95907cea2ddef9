"""Layers over tokens, (batch, tokens, features), as a vision transformer uses them."""

import math
from dataclasses import dataclass

import numpy as np

from imagerec.nn.layer import BATCH, Backward, Layer, Run, expect_layout
from imagerec.nn.parameters import Role, Scope, Shape, scaled_normal
from imagerec.runtime.backend import Array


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
        return x[:, 0], lambda dy: np.pad(dy[:, None], [(0, 0), (0, others), (0, 0)])


@dataclass(eq=False)
class TokenPool(Layer):
    """Tokens → (batch, 4 × features): the class token, then three summaries of the other tokens.

    These are the mean over the middle third of their grid, where a photo usually has its subject,
    and each feature's maximum and minimum, which keep small details that a mean would dilute.
    """

    columns: int  # Of the grid.

    PARTS = 4
    MARGIN = 0.22  # The share of each side that lies outside the middle, at either end.

    def build(self, shape: Shape, scope: Scope) -> Shape:
        expect_layout(shape, "tokens")
        rows, remainder = divmod(shape[1] - 1, self.columns)
        if remainder:
            raise ValueError(f"{shape[1] - 1} tokens do not fill rows of {self.columns}")
        top, left = round(self.MARGIN * rows), round(self.MARGIN * self.columns)
        middle = np.zeros((rows, self.columns), np.float32)
        middle[top : rows - top, left : self.columns - left] = 1
        self.shares = middle.reshape(-1) / middle.sum()  # Each patch's part in the mean.
        return (BATCH, self.PARTS * shape[-1])

    def __call__(self, x: Array, run: Run) -> tuple[Array, Backward]:
        patches = x[:, 1:]
        parts = [x[:, 0], self.shares @ patches, patches.max(axis=1), patches.min(axis=1)]

        def backward(dy: Array) -> Array:
            d_first, d_mean, d_maximum, d_minimum = np.split(dy, self.PARTS, axis=1)
            d_patches = self.shares[:, None] * d_mean[:, None]
            images, features = np.indices(d_first.shape)
            d_patches[images, patches.argmax(axis=1), features] += d_maximum
            d_patches[images, patches.argmin(axis=1), features] += d_minimum
            return np.concatenate([d_first[:, None], d_patches], axis=1)

        return np.concatenate(parts, axis=1), backward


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
        ones = np.ones((1, tokens), x.dtype)

        def weights(head: tuple[int, ...]) -> tuple[Array, Array]:
            """Return softmax's numerators, (keys, queries), and its denominators, (queries, 1)."""
            # With keys down the rows, each reduction runs over long contiguous rows.
            scores = keys[head] @ queries[head].T
            scores -= scores.max(axis=0)
            np.exp(scores, out=scores)
            return scores, (ones @ scores).T

        y = np.empty((batch, tokens, features // 3), x.dtype)
        outputs = by_head(y)[0]
        for head in np.ndindex(batch, self.heads):  # One head's scores fit in the cache.
            numerators, denominators = weights(head)
            np.divide(numerators.T @ values[head], denominators, out=outputs[head])

        def backward(dy: Array) -> Array:
            dx = np.empty(x.shape, x.dtype)
            d_outputs, (d_queries, d_keys, d_values) = by_head(dy)[0], by_head(dx)
            for head in np.ndindex(batch, self.heads):
                numerators, denominators = weights(head)
                d_sums = d_outputs[head] / denominators  # The gradient of numeratorsᵀ V.
                d_scores = values[head] @ d_sums.T  # (keys, queries)
                d_scores -= np.vecdot(
                    d_sums, outputs[head]
                )  # What passes through the denominators.
                d_scores *= numerators
                np.divide(d_scores.T @ keys[head], math.sqrt(depth), out=d_queries[head])
                np.matmul(d_scores, queries[head], out=d_keys[head])
                np.matmul(numerators, d_sums, out=d_values[head])
            return dx

        return y, backward
