"""ResNet (He et al., 2016), with the array names of timm's weights."""

from dataclasses import dataclass

import numpy as np

from imagerec.models.backbones.pretrained import Copy, Pretrained, start_at
from imagerec.models.backbones.weights import Release, Tensors
from imagerec.models.family import Task, default_epochs
from imagerec.nn.activations import Relu
from imagerec.nn.combinators import Frozen, Residual
from imagerec.nn.convolution import Conv
from imagerec.nn.layer import Layer
from imagerec.nn.layout import Planes
from imagerec.nn.normalisation import BATCH_NORM_EPSILON, BatchNorm, Standardise
from imagerec.nn.parameters import fixed
from imagerec.nn.pooling import GlobalPool, MaxPool
from imagerec.nn.quantised import QuantisedConv, quantise
from imagerec.settings.values import Settings


@dataclass
class ResNet(Pretrained):
    release: Release
    blocks: tuple[int, int, int, int]  # In each stage.
    has_bottlenecks: bool
    width: int = 64

    size_range = (96, 224)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """Return a square, as the network was trained on, that it can halve five times."""
        side = round((width * height) ** 0.5 / 32) * 32
        return side, side

    def fine_tuning_defaults(self, settings: Settings, task: Task) -> Settings:
        return settings.with_defaults(
            epochs=default_epochs(settings, 11 * (1000 / task.images) ** 0.5, 2, 30),
            batch_size=32,
            shard_size=16,
            zoom=0.5,
            brightness=0.2,
            dropout=0.2,
        )

    def backbone(
        self, inputs: Standardise, task: Task, settings: Settings, copies: list[Copy]
    ) -> list[Layer]:
        trained_stages = settings.stages if settings.fine_tune else 0
        has_engine = not settings.fine_tune  # In floating point, NumPy is as quick.
        stem = _Units(copies, "", is_frozen=trained_stages < 4)
        first_conv = stem.unit("conv1", "bn1", self.width, 7, stride=2)
        # ReLU and the maximum commute, and this order leaves a quarter of the values to ReLU.
        parts = [[*first_conv, MaxPool(3, stride=2, padding=1), Relu()]]
        for stage, blocks in enumerate(self.blocks):
            parts.append([])
            for block in range(blocks):
                # Rounding the first stage would change the features more than all the others.
                is_frozen, is_quantised = stage < 4 - trained_stages, has_engine and stage > 0
                units = _Units(copies, f"layer{stage + 1}.{block}.", is_frozen, is_quantised)
                parts[-1] += [self._block(units, stage, is_first=block == 0), Relu()]
        parts.append([GlobalPool()])

        frozen_parts = {0: len(parts), 4: 0}.get(trained_stages, 5 - trained_stages)
        frozen = [layer for part in parts[:frozen_parts] for layer in part]
        trained = [layer for part in parts[frozen_parts:] for layer in part]
        return [Frozen([inputs, Planes(), *frozen], engine=has_engine), *trained]

    def _block(self, units: _Units, stage: int, is_first: bool) -> Residual:
        channels, stride = self.width << stage, 2 if is_first and stage else 1
        convs = [(channels, 3, stride), (channels, 3, 1)]
        if self.has_bottlenecks:
            convs = [(channels, 1, 1), (channels, 3, stride), (4 * channels, 1, 1)]
        layers: list[Layer] = []
        for number, conv in enumerate(convs, 1):
            layers += [*units.unit(f"conv{number}", f"bn{number}", *conv), Relu()]
        shortcut = []
        if is_first and (stage or self.has_bottlenecks):
            shortcut = units.unit("downsample.0", "downsample.1", convs[-1][0], 1, stride)
        return Residual(layers[:-1], shortcut)


@dataclass
class _Units:
    """Makes convolutions with their batch norm, which a frozen one absorbs into its own weights."""

    copies: list[Copy]
    prefix: str
    is_frozen: bool
    is_quantised: bool = False

    def unit(
        self, conv_name: str, norm_name: str, channels: int, size: int, stride: int
    ) -> list[Layer]:
        conv, norm = Conv(channels, size, stride, bias=self.is_frozen), BatchNorm()
        if self.is_quantised:
            conv = QuantisedConv(channels, size, stride)

        def copy(tensors: Tensors) -> None:
            filters = tensors(f"{self.prefix}{conv_name}.weight", conv.weight.stored_shape)
            gain, bias, mean, variance = statistics = [
                tensors(f"{self.prefix}{norm_name}.{name}", (channels,))
                for name in ("weight", "bias", "running_mean", "running_var")
            ]
            scale = gain / np.sqrt(variance + BATCH_NORM_EPSILON)
            if isinstance(conv, QuantisedConv):
                matrix = conv.weight.from_stored(filters).reshape(-1, channels)
                integers, steps = quantise(matrix * scale)
                conv.weight.initialise = fixed(integers.reshape(conv.weight.shape))
                start_at(conv.scale, steps)
                start_at(conv.shift, bias - mean * scale)
            elif self.is_frozen:
                start_at(conv.weight, filters * scale[:, None, None, None])
                start_at(conv.offset, bias - mean * scale)
            else:
                parameters = (conv.weight, norm.weight, norm.bias, norm.mean, norm.variance)
                for parameter, array in zip(parameters, [filters, *statistics], strict=True):
                    start_at(parameter, array)

        self.copies.append(copy)
        return [conv] if self.is_frozen else [conv, norm]
