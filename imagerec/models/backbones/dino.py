"""DINOv2's vision transformer (Oquab et al., 2023), with the array names of its hub weights."""

import math
from dataclasses import dataclass

import numpy as np

from imagerec.errors import SettingsError
from imagerec.models.backbones.pretrained import Copy, Pretrained, start_at
from imagerec.models.backbones.weights import Release, Tensors
from imagerec.models.family import Task, default_epochs
from imagerec.nn.activations import Gelu
from imagerec.nn.attention import Attention, TokenPool, Tokens
from imagerec.nn.combinators import Concatenate, Frozen, Residual, Slowed
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.layer import Layer
from imagerec.nn.layout import Planes
from imagerec.nn.normalisation import LayerNorm, Standardise
from imagerec.nn.quantised import QuantisedDense, quantise
from imagerec.runtime.backend import Array
from imagerec.settings.values import Settings

PATCH = 14
# In cross-validation, 196 pixels do about as well as 224, in three quarters of the time.
PHOTO_SIDE, ICON_SIDE, LEAST_PHOTO_SIDE = 196, 112, 64
EARLY_GAIN = 0.7  # The weight of an earlier block's features, beside those of the last.
RATE_SHARE = 0.03  # Of the head's learning rate, for published blocks.


@dataclass
class Dino(Pretrained):
    release: Release
    width: int
    blocks: int
    heads: int
    # Blocks, counted from 0, in which a few hidden values are a thousand times the others. Rounding
    # to 8 bits would erase the others, so these blocks' last product stays in floating point.
    outlier_blocks: tuple[int, ...] = ()

    size_range = (1, PHOTO_SIDE)

    @property
    def global_features(self) -> slice:
        return slice(self.width)  # The last block's class token.

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """Return a square, as the network was trained on. Small images gain from more patches."""
        side = PHOTO_SIDE if width * height >= LEAST_PHOTO_SIDE**2 else ICON_SIDE
        return side, side

    def fine_tuning_defaults(self, settings: Settings, task: Task) -> Settings:
        """Nothing distorts the images, so that the frozen blocks see each one only once."""
        epochs = default_epochs(settings, 5 * (1000 / task.images) ** 0.5, 2, 20)
        return settings.with_defaults(epochs=epochs, batch_size=16, shard_size=4)

    def backbone(
        self, inputs: Standardise, task: Task, settings: Settings, copies: list[Copy]
    ) -> list[Layer]:
        height, width, _ = task.shape
        if height % PATCH or width % PATCH:
            raise SettingsError(f"--size must be a multiple of {PATCH} here, such as 112 or 224.")
        rows, columns = height // PATCH, width // PATCH
        start = [inputs, Planes(), *self._embedding(rows, columns, copies)]

        def blocks(first: int, end: int, is_frozen: bool = True) -> list[Layer]:
            numbers = range(first, end)
            return [part for n in numbers for part in self._block(n, is_frozen, copies)]

        if settings.fine_tune:
            split = max(0, self.blocks - settings.stages)
            trained = [*blocks(split, self.blocks, False), self._norm("layernorm", copies)]
            stem = Frozen([*start, *blocks(0, split)], engine=True)
            return [stem, Slowed(trained, RATE_SHARE), TokenPool(columns)]

        # An earlier block still knows of textures and colours that the last has abstracted away.
        split = 2 * self.blocks // 3
        early = [self._norm("layernorm", copies, EARLY_GAIN), TokenPool(columns)]
        last = [*blocks(split, self.blocks), self._norm("layernorm", copies), TokenPool(columns)]
        return [Frozen([*start, *blocks(0, split), Concatenate(last, early)], engine=True)]

    def _embedding(self, rows: int, columns: int, copies: list[Copy]) -> list[Layer]:
        conv, tokens = Conv(self.width, PATCH, PATCH, padding=0, bias=True), Tokens()

        def copy(tensors: Tensors) -> None:
            name = "embeddings.patch_embeddings.projection"
            start_at(conv.weight, tensors(f"{name}.weight", conv.weight.stored_shape))
            start_at(conv.offset, tensors(f"{name}.bias", (self.width,)))
            (positions,) = tensors("embeddings.position_embeddings", (1, -1, self.width))
            first = positions[:1] + tensors("embeddings.cls_token", (1, 1, self.width))[0]
            side = math.isqrt(len(positions) - 1)
            grid = bicubic(side, rows) @ positions[1:].reshape(side, -1)
            grid = bicubic(side, columns) @ grid.reshape(rows, side, self.width)
            start_at(tokens.embedding, np.vstack([first, grid.reshape(-1, self.width)]))

        copies.append(copy)
        return [conv, tokens]

    def _block(self, number: int, is_frozen: bool, copies: list[Copy]) -> list[Layer]:
        name = f"encoder.layer.{number}"

        def dense(units: int, parts: list[str], gain: str | None = None) -> Layer:
            """Join the named matrices into one layer, which absorbs the gain that follows it."""
            has_outliers = parts == ["mlp.fc2"] and number in self.outlier_blocks
            outputs = units * len(parts)
            layer = QuantisedDense(outputs) if is_frozen and not has_outliers else Dense(outputs)

            def copy(tensors: Tensors) -> None:
                scale = tensors(f"{name}.{gain}.lambda1", (units,)) if gain else np.ones(1, "f")
                shape = (units, layer.weight.shape[0])
                weight = np.vstack([tensors(f"{name}.{part}.weight", shape) for part in parts])
                bias = np.hstack([tensors(f"{name}.{part}.bias", (units,)) for part in parts])
                weight *= scale[:, None]
                if isinstance(layer, QuantisedDense):
                    weight, steps = quantise(weight.T)
                    start_at(layer.scale, steps)
                start_at(layer.weight, weight)
                start_at(layer.bias, bias * scale)

            copies.append(copy)
            return layer

        attend = [
            self._norm(f"{name}.norm1", copies),
            dense(self.width, [f"attention.attention.{one}" for one in ("query", "key", "value")]),
            Attention(self.heads),
            dense(self.width, ["attention.output.dense"], gain="layer_scale1"),
        ]
        mix = [
            self._norm(f"{name}.norm2", copies),
            dense(4 * self.width, ["mlp.fc1"]),
            Gelu(),
            dense(self.width, ["mlp.fc2"], gain="layer_scale2"),
        ]
        return [Residual(attend), Residual(mix)]

    def _norm(self, name: str, copies: list[Copy], gain: float = 1.0) -> LayerNorm:
        layer = LayerNorm()

        def copy(tensors: Tensors) -> None:
            start_at(layer.weight, gain * tensors(f"{name}.weight", (self.width,)))
            start_at(layer.bias, gain * tensors(f"{name}.bias", (self.width,)))

        copies.append(copy)
        return layer


def bicubic(old: int, new: int) -> Array:
    """Return the (new, old) matrix that resamples as PyTorch does: Keys's kernel with a = -0.75."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centres[:, None])
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix: Array = (weights[..., None] * np.eye(old)[taps.clip(0, old - 1).astype(int)]).sum(1)
    return matrix
