"""The convolutional network: whitened patches, then stages that each halve the planes."""

import math
from dataclasses import replace

import numpy as np

from imagerec.errors import suggestion
from imagerec.models.components import whitening
from imagerec.models.family import (
    Design,
    Family,
    Task,
    default_epochs,
    fit_standardisation,
    power_of_two,
)
from imagerec.nn.activations import Dropout, Relu
from imagerec.nn.combinators import Frozen, Residual, chain
from imagerec.nn.convolution import Conv, windows
from imagerec.nn.dense import Dense
from imagerec.nn.description import Description, parse
from imagerec.nn.layer import BATCH, Layer, Run
from imagerec.nn.layout import Flatten, Planes
from imagerec.nn.network import Network
from imagerec.nn.normalisation import BatchNorm, Standardise
from imagerec.nn.pooling import GlobalPool, MaxPool
from imagerec.runtime.backend import Array, Random
from imagerec.settings.values import Settings

_PATCHES = [(3, 1, 12), (4, 2, 24), (6, 4, 24)]  # Size, stride and components of the first layer.
CUSTOM_TYPES = (
    *("conv", "max_pool", "average_pool", "global_pool", "flatten", "dense", "residual"),
    *("batch_norm", "layer_norm", "relu", "gelu", "sigmoid", "tanh", "dropout"),
    *("tokens", "attention", "class_token"),
)
LONG_RUN_EPOCHS = 6  # From here on a network would learn its images by heart, unless they move.
MOST_WIDENING = 8  # Of the last stage over the first.


class Cnn(Family):
    size_range = (16, 64)

    def defaults(self, settings: Settings, task: Task) -> Settings:
        if settings.layers is not None:
            shaping = ["width", "depth", "fine_patches", "components", "dropout"]
            settings.refuse_unused(shaping, "layers describes the network")
        settings = settings.with_defaults(
            optimizer="muon",
            epochs=default_epochs(settings, 4 * (50_000 / task.images) ** 0.7, 2, 80),
            batch_size=power_of_two(task.images / 12, 32, 256),
        )
        optimizer, epochs, batch_size = settings.optimizer, settings.epochs, settings.batch_size
        area = task.shape[0] * task.shape[1]
        is_large = area > 40 * 40
        is_long = epochs >= LONG_RUN_EPOCHS or settings.time is not None
        shard_pixels = 2**15 if settings.fine_patches else 2**18
        muon_lr = 0.012 * math.sqrt(batch_size / 256) * min(1, (3 / epochs) ** 0.2)
        return settings.with_defaults(
            width=_default_width(task),
            # With few stages the first costs most, and its time is better spent on width.
            components=0 if is_large else min(16, _patches(settings, task)[2]),
            lr={"muon": round(muon_lr, 4), "adamw": 0.003, "sgd": 0.1}[optimizer],
            momentum=0.6 if optimizer == "muon" else 0.9,
            weight_decay={"muon": 0.0, "adamw": 0.05, "sgd": 0.005}[optimizer],
            warmup=0.04,
            label_smoothing=0.2,
            shard_size=min(power_of_two(shard_pixels / area, 16, 64), max(8, batch_size // 2)),
            shift=0.07 if is_long else 0.0,
            zoom=0.3 if is_long and is_large else 0.0,
        )

    def defaults_with_unlabelled(self, settings: Settings, task: Task) -> Settings:
        longer = replace(settings, effort=2.2 * settings.effort)
        usual = self.defaults(longer, task._replace(images=max(task.images, task.unlabelled)))
        return replace(usual, effort=settings.effort).with_defaults(
            shift=0.07, zoom=0.15, cutout=0.45
        )

    def design(self, settings: Settings, task: Task) -> Design:
        standardise = Standardise()
        if settings.layers is not None:
            layers = [Frozen([standardise, Planes()]), *_custom_layers(settings.layers)]
            if Network(layers, task.shape).output_shape[:-1] != (BATCH,):
                layers.append(Flatten())
            return Design(
                [*layers, Dense(task.classes)],
                lambda _, sample, __: fit_standardisation(standardise, sample),
            )

        stem = _patch_layer(settings, task)
        layers = [Frozen([standardise, Planes(), stem, Relu()])]
        layers += _stages(_grids(task, stem.stride), settings)
        layers += [GlobalPool(), *([Dropout(settings.dropout)] if settings.dropout else [])]

        def prepare(network: Network, sample: Array, random: Random) -> None:
            fit_standardisation(standardise, sample)
            enough = max(16, 2**19 // (task.shape[0] * task.shape[1]))
            _whiten_patches(stem, chain([standardise, Planes()], sample[:enough], Run())[0], random)

        return Design([*layers, Dense(task.classes)], prepare)


def _default_width(task: Task) -> int:
    """The last stage's channels grow slowly with an image's values, and slower with the images."""
    last = 6.4 * math.prod(task.shape) ** 0.25 * task.images**0.1
    stages = len(_grids(task, _patches(Settings(), task)[1]))  # Fine patches only add to the cost.
    first: float = last / min(2 ** (stages - 1), MOST_WIDENING)
    return max(24, 8 * round(first / 8))


def _custom_layers(descriptions: list[Description]) -> list[Layer]:
    """Parse a user's layers, which may not be the kinds that only imagerec's own models use."""

    def check(tables: object) -> None:
        for table in tables if isinstance(tables, list) else []:
            if isinstance(table, dict) and "type" in table:
                if (name := str(table["type"])) not in CUSTOM_TYPES:
                    raise ValueError(
                        f"unknown layer type '{name}'. {suggestion(name, CUSTOM_TYPES)}"
                    )
                check(table.get("layers"))
                check(table.get("shortcut"))

    check(descriptions)
    return parse(descriptions)


def _patches(settings: Settings, task: Task) -> tuple[int, int, int]:
    """Large images take longer strides, since their single pixels say less."""
    side = min(task.shape[:2])
    return _PATCHES[max(0, (side >= 24) + (side >= 160) - settings.fine_patches)]


def _patch_layer(settings: Settings, task: Task) -> Conv:
    size, stride, usual = _patches(settings, task)
    components = min(settings.components or usual, size * size * task.shape[2])
    return Conv(2 * components, size, stride, 1, bias=True)


def _whiten_patches(stem: Conv, planes: Array, random: Random) -> None:
    """Make the filters the patches' whitened components, each with both signs to survive ReLU."""
    rows = windows(planes, stem.size, stem.stride, stem.margin).reshape(
        -1, stem.weight.size // stem.channels
    )
    weight, bias = whitening(rows, stem.channels // 2, 1, random, 0.01)
    stem.weight.value = np.hstack([weight, -weight]).reshape(stem.weight.shape)
    stem.offset.value = np.hstack([bias, -bias])


def _grids(task: Task, stride: int) -> list[list[int]]:
    """Return the sides of each stage's input. They halve until about 4×4 positions remain."""
    grids = [[side // stride for side in task.shape[:2]]]
    while min(half := [side // 2 for side in grids[-1]]) >= 2 and math.prod(half) > 5 * 5:
        grids.append(half)
    return grids


def _stages(grids: list[list[int]], settings: Settings) -> list[Layer]:
    """Each stage halves the planes, and has twice the channels of the one before."""

    def unit(channels: int) -> list[Layer]:
        return [Conv(channels), BatchNorm(), Relu()]

    layers: list[Layer] = []
    channels = settings.width
    for grid in grids:
        # Pooling before the normalisation leaves a quarter of the values to normalise.
        pool = [MaxPool()] if min(grid) >= 2 else []
        layers += [Conv(channels), *pool, BatchNorm(), Relu(), *unit(channels)]
        layers += [Residual(unit(channels) + unit(channels)) for _ in range(settings.depth)]
        channels = min(2 * channels, MOST_WIDENING * settings.width)
    return layers
