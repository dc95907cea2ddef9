"""DINOv2's vision transformer (Oquab et al., 2023), with the array names of its hub weights."""

import math
from dataclasses import dataclass

from imagerec.errors import SettingsError
from imagerec.models.backbones.pretrained import Copy, Pretrained, Tensors, start_at
from imagerec.models.family import Task
from imagerec.nn.activations import Gelu
from imagerec.nn.attention import Attention, ClassToken, Tokens
from imagerec.nn.combinators import Frozen, Residual
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.layer import Layer
from imagerec.nn.layout import Planes
from imagerec.nn.normalisation import LayerNorm, Standardise
from imagerec.runtime.backend import Array, xp
from imagerec.settings.values import Settings

PATCH = 14


@dataclass
class Dino(Pretrained):
    repository: str
    width: int
    blocks: int
    heads: int

    size_range = (112, 224)
    side_multiple = PATCH

    def backbone(
        self, inputs: Standardise, task: Task, settings: Settings, copies: list[Copy]
    ) -> list[Layer]:
        height, width, _ = task.shape
        if height % PATCH or width % PATCH:
            raise SettingsError(f"--size must be a multiple of {PATCH} here, such as 112 or 224.")
        layers = [inputs, Planes(), *self._embedding(height // PATCH, width // PATCH, copies)]
        for block in range(self.blocks):
            layers += self._block(f"encoder.layer.{block}", block == self.blocks - 1, copies)
        return [Frozen([*layers, self._norm("layernorm", copies)])]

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
            start_at(tokens.embedding, xp.vstack([first, grid.reshape(-1, self.width)]))

        copies.append(copy)
        return [conv, tokens]

    def _block(self, name: str, is_last: bool, copies: list[Copy]) -> list[Layer]:
        def dense(units: int, parts: list[str], gain: str | None = None) -> Dense:
            """Join the named matrices into one layer, which absorbs the gain that follows it."""
            layer = Dense(units * len(parts))

            def copy(tensors: Tensors) -> None:
                scale = tensors(f"{name}.{gain}.lambda1", (units,)) if gain else xp.ones(1, "f")
                shape = (units, layer.weight.shape[0])
                weight = xp.vstack([tensors(f"{name}.{part}.weight", shape) for part in parts])
                bias = xp.hstack([tensors(f"{name}.{part}.bias", (units,)) for part in parts])
                start_at(layer.weight, weight * scale[:, None])
                start_at(layer.bias, bias * scale)

            copies.append(copy)
            return layer

        # Only the class token leaves the last block, so the others are dropped as early as can be.
        narrowing = [ClassToken() for _ in range(2 * is_last)]
        attend = [
            self._norm(f"{name}.norm1", copies),
            dense(self.width, [f"attention.attention.{one}" for one in ("query", "key", "value")]),
            Attention(self.heads),
            *narrowing[:1],
            dense(self.width, ["attention.output.dense"], gain="layer_scale1"),
        ]
        mix = [
            self._norm(f"{name}.norm2", copies),
            dense(4 * self.width, ["mlp.fc1"]),
            Gelu(),
            dense(self.width, ["mlp.fc2"], gain="layer_scale2"),
        ]
        return [Residual(attend, [*narrowing[1:]]), Residual(mix)]

    def _norm(self, name: str, copies: list[Copy]) -> LayerNorm:
        layer = LayerNorm()

        def copy(tensors: Tensors) -> None:
            start_at(layer.weight, tensors(f"{name}.weight", (self.width,)))
            start_at(layer.bias, tensors(f"{name}.bias", (self.width,)))

        copies.append(copy)
        return layer


def bicubic(old: int, new: int) -> Array:
    """Return the (new, old) matrix that resamples as PyTorch does: Keys's kernel with a = -0.75."""
    centres = (xp.arange(new) + 0.5) * old / new - 0.5
    taps = xp.floor(centres)[:, None] + xp.arange(-1, 3)
    d = xp.abs(taps - centres[:, None])
    weights = xp.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix: Array = (weights[..., None] * xp.eye(old)[taps.clip(0, old - 1).astype(int)]).sum(1)
    return matrix
