"""ResNet (He et al., 2016), with the array names of timm's weights."""

from dataclasses import dataclass

from imagerec.models.backbones.pretrained import Copy, Pretrained, Tensors, start_at
from imagerec.models.family import Task
from imagerec.nn.activations import Relu
from imagerec.nn.combinators import Frozen, Residual
from imagerec.nn.convolution import Conv
from imagerec.nn.layer import Layer
from imagerec.nn.layout import Planes
from imagerec.nn.normalisation import BATCH_NORM_EPSILON, BatchNorm, Standardise
from imagerec.nn.pooling import GlobalPool, MaxPool
from imagerec.runtime.backend import xp
from imagerec.settings.values import Settings


@dataclass
class ResNet(Pretrained):
    repository: str
    blocks: tuple[int, int, int, int]  # In each stage.
    has_bottlenecks: bool
    width: int = 64

    size_range = (96, 224)
    side_multiple = 32

    def backbone(
        self, inputs: Standardise, task: Task, settings: Settings, copies: list[Copy]
    ) -> list[Layer]:
        trained_stages = settings.stages if settings.fine_tune else 0
        stem = _Units(copies, "", is_frozen=trained_stages < 4)
        first_conv = stem.unit("conv1", "bn1", Conv(self.width, 7, stride=2))
        # ReLU and the maximum commute, and this order leaves a quarter of the values to ReLU.
        parts = [[*first_conv, MaxPool(3, stride=2, padding=1), Relu()]]
        for stage, blocks in enumerate(self.blocks):
            parts.append([])
            for block in range(blocks):
                units = _Units(copies, f"layer{stage + 1}.{block}.", stage < 4 - trained_stages)
                parts[-1] += [self._block(units, stage, is_first=block == 0), Relu()]
        parts.append([GlobalPool()])

        frozen_parts = {0: len(parts), 4: 0}.get(trained_stages, 5 - trained_stages)
        frozen = [layer for part in parts[:frozen_parts] for layer in part]
        trained = [layer for part in parts[frozen_parts:] for layer in part]
        return [Frozen([inputs, Planes(), *frozen]), *trained]

    def _block(self, units: "_Units", stage: int, is_first: bool) -> Residual:
        channels, stride = self.width << stage, 2 if is_first and stage else 1
        convs = [Conv(channels, 3, stride), Conv(channels, 3)]
        if self.has_bottlenecks:
            convs = [Conv(channels, 1), Conv(channels, 3, stride), Conv(4 * channels, 1)]
        layers: list[Layer] = []
        for number, conv in enumerate(convs, 1):
            layers += [*units.unit(f"conv{number}", f"bn{number}", conv), Relu()]
        shortcut = []
        if is_first and (stage or self.has_bottlenecks):
            projection = Conv(convs[-1].channels, 1, stride)
            shortcut = units.unit("downsample.0", "downsample.1", projection)
        return Residual(layers[:-1], shortcut)


@dataclass
class _Units:
    """Makes convolutions with their batch norm, which a frozen one absorbs into its own weights."""

    copies: list[Copy]
    prefix: str
    is_frozen: bool

    def unit(self, conv_name: str, norm_name: str, conv: Conv) -> list[Layer]:
        conv.bias, norm = self.is_frozen, BatchNorm()

        def copy(tensors: Tensors) -> None:
            filters = tensors(f"{self.prefix}{conv_name}.weight", conv.weight.stored_shape)
            gain, bias, mean, variance = statistics = [
                tensors(f"{self.prefix}{norm_name}.{name}", (conv.channels,))
                for name in ("weight", "bias", "running_mean", "running_var")
            ]
            if self.is_frozen:
                scale = gain / xp.sqrt(variance + BATCH_NORM_EPSILON)
                start_at(conv.weight, filters * scale[:, None, None, None])
                start_at(conv.offset, bias - mean * scale)
            else:
                parameters = (conv.weight, norm.weight, norm.bias, norm.mean, norm.variance)
                for parameter, array in zip(parameters, [filters, *statistics], strict=True):
                    start_at(parameter, array)

        self.copies.append(copy)
        return [conv] if self.is_frozen else [conv, norm]
