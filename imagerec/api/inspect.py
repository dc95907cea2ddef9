"""`inspect`: what a checkpoint holds, and pictures of its filters."""

import math
import os
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.images.stream import decode_files
from imagerec.data.sources.walk import images_under
from imagerec.errors import ImagerecError, SettingsError, suggestion
from imagerec.inference.filters import Deconvolution, first_filters
from imagerec.models.classifier import Classifier
from imagerec.models.heads.single_label import SingleLabel
from imagerec.nn.attention import Attention
from imagerec.nn.combinators import walk
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.description import type_name
from imagerec.nn.generative.base import Generative
from imagerec.nn.generative.draw import Draw
from imagerec.nn.layer import BATCH, Layer
from imagerec.nn.parameters import Role, Shape
from imagerec.nn.quantised import QuantisedDense
from imagerec.outputs.class_folders import classes_of
from imagerec.outputs.ownership import output_path
from imagerec.outputs.purposes import FILTERS
from imagerec.report.mosaic import around_grey, in_rows, mosaic
from imagerec.runtime.backend import Array
from imagerec.runtime.files import PathLike, replacing
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.declarations import settings_of

SHOWN_FILTERS, FILTERS_ACROSS = 96, 12
SEARCHED_IMAGES, SHOWN_CHANNELS, STRONGEST = 500, 12, 6


class LayerSummary(NamedTuple):
    name: str
    type: str
    output: Shape  # For one image.
    parameters: int
    multiply_adds: int  # For one image, counted as if no fast algorithm were used.


class Summary(NamedTuple):
    classes: list[str]
    input: Shape  # (height, width, channels)
    layers: list[LayerSummary]
    parameters: int
    trained_parameters: int
    multiply_adds: int  # For one prediction, with all the views that it averages.
    training_images: int
    validation_images: int
    temperature: float
    settings: dict[str, Any]
    scores: dict[str, float]
    head: str  # "single_label" or "multi_label"
    thresholds: dict[str, float]


def inspect(checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT) -> Summary:
    """Describe a checkpoint."""
    model = load(checkpoint)
    network = model.model.network
    classifier = (
        model.model if isinstance(model.model, Classifier) else Classifier(network, SingleLabel([]))
    )
    named = dict(walk(network.layers))
    sizes = Counter[str]()
    for parameter in (one for one in network.parameters if one.role != Role.STATE):
        owner = parameter.name
        while owner not in named:
            owner = owner.rpartition(".")[0]
        sizes[owner] += parameter.size
    layers = []
    for name, layer in named.items():
        output = tuple(size for size in network.outputs[layer] if size != BATCH)
        cost = _multiply_adds(layer, output, sizes[name])
        layers.append(LayerSummary(name, type_name(type(layer)), output, sizes[name], cost))
    used = settings_of(model.settings.get("method") or model.settings["model"])
    return Summary(
        classes=classifier.classes,
        input=network.example_shape,
        layers=layers,
        parameters=sizes.total(),
        trained_parameters=sum(one.size for one in network.trained if one.role < Role.STATISTIC),
        multiply_adds=sum(layer.multiply_adds for layer in layers) * classifier.view_count,
        training_images=len(model.train_hashes),
        validation_images=len(model.val_hashes),
        temperature=classifier.head.temperature,
        settings={name: value for name, value in model.settings.items() if name in used},
        scores=model.scores,
        head=classifier.head.kind,
        thresholds=classifier.head.thresholds,
    )


def _multiply_adds(layer: Layer, output: Shape, parameters: int) -> int:
    if isinstance(layer, Generative):  # Each weight is used about once, or once in each step.
        return parameters * (layer.steps if isinstance(layer, Draw) else 1)
    if isinstance(layer, Conv | Dense | QuantisedDense):
        return math.prod(output[:-1]) * layer.weight.size
    return 2 * output[0] * math.prod(output) if isinstance(layer, Attention) else 0


def draw_filters(
    out: PathLike,
    checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT,
    *,
    layer: str | None = None,
    data: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
) -> None:
    """Draw the first layer's weights or, given images in `data`, what excites a convolution.

    `layer` is a name from `inspect`, and defaults to the last convolution. Each row then shows one
    filter: its strongest patches, each beside its deconvolution view.
    """
    if layer and not data:
        raise SettingsError("--layer needs --data, a folder of images to search for patches.")
    model = load(checkpoint)
    output_path(out, FILTERS, "--filters", overwrite, [data], classes_of(model))
    if data:
        with ThreadPool(threads) as pool:
            rows = _strongest_patches(model, _convolution(model, layer), os.fspath(data), pool)
    else:
        try:
            tiles = [around_grey(one) for one in first_filters(model.model.network)]
        except ValueError as error:
            raise ImagerecError(f"This network has no filters to draw: {error}.") from None
        rows = in_rows(tiles[:SHOWN_FILTERS], FILTERS_ACROSS)
    with replacing(out) as file:
        file.write(mosaic(rows, FILTERS.mark))


def _convolution(model: Checkpoint, name: str | None) -> Conv:
    layers = walk(model.model.network.layers)
    convolutions = {name: layer for name, layer in layers if isinstance(layer, Conv)}
    if not convolutions:
        raise SettingsError("--data is for convolutions, and this network has none.")
    if name and name not in convolutions:
        raise SettingsError(f"No convolution is called '{name}'. {suggestion(name, convolutions)}")
    return convolutions[name or list(convolutions)[-1]]


def _strongest_patches(
    model: Checkpoint, conv: Conv, data: str, pool: ThreadPool
) -> list[list[Array]]:
    paths = list(images_under(data))
    spread = paths[:: math.ceil(len(paths) / SEARCHED_IMAGES) or 1]
    runs = [run.records["pixels"] for run in decode_files(spread, model.preprocessing, pool.size)]
    if not sum(map(len, runs)):
        raise ImagerecError(f"{data} holds no readable images.")
    images, view = np.concatenate(runs), Deconvolution(model.model.network, conv)
    channels = np.arange(conv.channels)[:: math.ceil(conv.channels / SHOWN_CHANNELS)]

    def maps(run: slice) -> Array:  # (images, channels, height, width)
        return view.activations(images[run])[..., channels].transpose(2, 3, 0, 1)

    activations = model.model.map_batches(maps, len(images), pool)

    def row(place: int) -> list[Array]:
        tiles, responses = [], activations[:, place]
        for image in np.argsort(-responses.max(axis=(1, 2)))[:STRONGEST]:
            down, across = divmod(int(responses[image].argmax()), responses.shape[2])
            patch, projection = view.view(images[image], down, across, int(channels[place]))
            tiles += [patch, around_grey(projection)]
        return tiles

    return pool.map(row, range(len(channels)))
