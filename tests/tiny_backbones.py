"""Tiny networks of the published structures: random weights, and plain reference forward passes."""

import math

import numpy as np
from references import naive

from imagerec.models.backbones.dino import Dino, bicubic
from imagerec.models.backbones.resnet import ResNet
from imagerec.models.backbones.weights import Release


def release(name):
    return Release(f"tiny/{name}", revision="0" * 40, sha256="0" * 64, size=10**6)


FAMILIES = {
    "resnet18": ResNet(release("basic"), (1, 2, 1, 1), has_bottlenecks=False, width=8),
    "resnet50": ResNet(release("bottleneck"), (2, 1, 1, 1), has_bottlenecks=True, width=4),
    "dinov2-small": Dino(release("dino"), width=24, blocks=2, heads=2),
}


class Weights(dict):
    """Draws each array when the reference pass first asks for it."""

    random = None

    def __call__(self, name, *shape):
        self.random = self.random or np.random.default_rng(0)
        if name not in self:
            array = self.random.normal(0, 1.4 / math.sqrt(math.prod(shape[1:])), shape)
            if len(shape) == 1:
                array = array / 10 + name.endswith(("weight", "running_var", "lambda1"))
            self[name] = array.astype(np.float32)
        return self[name]


def reference_features(family, weights, images):
    x = (images / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return (_dino if isinstance(family, Dino) else _resnet)(
        family, weights, x.transpose(1, 2, 0, 3)
    )


def _resnet(family, w, x):
    def unit(x, conv, norm, channels, size, stride=1):
        filters = w(f"{conv}.weight", channels, x.shape[-1], size, size).transpose(2, 3, 1, 0)
        x = naive(x, filters, stride, size // 2) - w(f"{norm}.running_mean", channels)
        x /= np.sqrt(w(f"{norm}.running_var", channels) + 1e-5)
        return x * w(f"{norm}.weight", channels) + w(f"{norm}.bias", channels)

    x = np.pad(unit(x, "conv1", "bn1", family.width, 7, 2).clip(0), [(1, 1)] * 2 + [(0, 0)] * 2)
    x = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (0, 1))[::2, ::2].max((-1, -2))
    for stage, blocks in enumerate(family.blocks):
        for block in range(blocks):
            at, c = f"layer{stage + 1}.{block}.", family.width * 2**stage
            s = 2 if stage and not block else 1
            plan = (
                [(c, 1, 1), (c, 3, s), (4 * c, 1, 1)]
                if family.has_bottlenecks
                else [(c, 3, s), (c, 3, 1)]
            )
            y = x
            for n, sizes in enumerate(plan, 1):
                y = unit(y.clip(0), f"{at}conv{n}", f"{at}bn{n}", *sizes)
            if y.shape != x.shape:
                x = unit(x, f"{at}downsample.0", f"{at}downsample.1", y.shape[-1], 1, s)
            x = (x + y).clip(0)
    return x.mean((0, 1))


def _dino(family, w, x):
    width = family.width

    def dense(x, name, units=width):
        return x @ w(f"{name}.weight", units, x.shape[-1]).T + w(f"{name}.bias", units)

    def norm(x, name):
        x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-6)
        return x * w(f"{name}.weight", width) + w(f"{name}.bias", width)

    name = "embeddings.patch_embeddings.projection"
    x = naive(x, w(f"{name}.weight", width, 3, 14, 14).transpose(2, 3, 1, 0), 14, 0)
    rows, columns = x.shape[:2]
    positions = w("embeddings.position_embeddings", 1, 26, width)[0]
    resampling = bicubic(5, len(x)), bicubic(5, x.shape[1]), positions[1:].reshape(5, 5, -1)
    x = x + w(f"{name}.bias", width) + np.einsum("ia,jb,abc->ijc", *resampling)[:, :, None]
    first = (w("embeddings.cls_token", 1, 1, width) + positions[0]).repeat(x.shape[2], axis=1)
    x = np.concatenate([first, x.reshape(-1, *x.shape[2:])])  # (tokens, batch, width)
    pooled = []
    for block in range(family.blocks):
        at = f"encoder.layer.{block}."
        y = norm(x, at + "norm1")
        q, k, v = (
            dense(y, f"{at}attention.attention.{part}").reshape(*x.shape[:2], family.heads, -1)
            for part in ("query", "key", "value")
        )
        shares = np.exp(np.einsum("qnhd,knhd->qnhk", q, k) / math.sqrt(q.shape[-1]))
        y = np.einsum("qnhk,knhd->qnhd", shares / shares.sum(-1, keepdims=True), v).reshape(x.shape)
        x = x + dense(y, at + "attention.output.dense") * w(at + "layer_scale1.lambda1", width)
        y = dense(norm(x, at + "norm2"), at + "mlp.fc1", 4 * width)
        y = y * (1 + np.vectorize(math.erf)(y / 2**0.5)) / 2
        x = x + dense(y, at + "mlp.fc2") * w(at + "layer_scale2.lambda1", width)
        y = norm(x, "layernorm")
        middle = y[1:].reshape(rows, columns, *y.shape[1:])[1:-1, 1:-1]  # Of up to 6 by 6.
        pooled.append(np.hstack([y[0], middle.mean((0, 1)), y[1:].max(0), y[1:].min(0)]))
    return np.hstack([pooled[-1], 0.7 * pooled[2 * family.blocks // 3 - 1]])


def make_weights(family):
    reference_features(family, weights := Weights(), np.zeros((1, 42, 42, 3)))
    return weights
