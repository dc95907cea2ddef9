"""`sample`, and `evaluate` for the models that `pretrain` makes."""

import os
from collections.abc import Sequence
from functools import partial
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from imagerec.api import DEFAULT_GENERATOR, PathLike
from imagerec.checkpoint.format import Checkpoint
from imagerec.data.images.stream import decode_files
from imagerec.data.sources.opening import Unlabelled
from imagerec.errors import ImagerecError, SettingsError
from imagerec.inference.predictor import expand, load
from imagerec.inference.seen import Unseen
from imagerec.models.generator import Generator
from imagerec.nn.generative.autoencoders import Vae
from imagerec.nn.generative.base import bernoulli, squared_error
from imagerec.nn.generative.draw import Draw
from imagerec.outputs.ownership import output_path
from imagerec.outputs.purposes import SAMPLES
from imagerec.report.mosaic import animation, in_rows, mosaic
from imagerec.runtime.backend import Array, random_stream
from imagerec.runtime.files import replacing
from imagerec.runtime.monitor import Monitor
from imagerec.runtime.threads import ThreadPool

MOST_PICTURES = 1024


class GeneratorScores(NamedTuple):
    """Means over the images. `nats` holds the estimates of -log p(x) that the model can give."""

    images: int
    split: str
    excluded: int
    unreadable: dict[str, str]
    squared_error: float
    nats: dict[str, float]


def evaluate_generator(
    data: PathLike,
    checkpoint: PathLike | Checkpoint = DEFAULT_GENERATOR,
    *,
    include_seen: bool = False,
    threads: int | None = None,
    monitor: Monitor | None = None,
) -> GeneratorScores:
    """Score the images under `data`, or under its test or validation split if it has one."""
    monitor, model = monitor or Monitor(), load(checkpoint)
    generator = _generator(model)
    source = Unlabelled(data, monitor.note)
    split = next(name for name in ("test", "validation", "train") if name in source.splits)
    unseen = Unseen(model, source.listing(split), include_seen, monitor)
    with ThreadPool(threads) as pool:
        likelihood = generator.layer.likelihood(pool)
    names: list[str] = []

    def figures(records: Array) -> Array:
        rows = generator.rows(records["pixels"])
        found = {"squared_error": squared_error(rows, generator.layer.reconstruct(rows))}
        if likelihood:  # Each image's hash seeds its binary pixels, so they are always the same.
            draws = map(random_stream, records["hash"].tolist())
            binary = np.stack(
                [bernoulli(row, random) for row, random in zip(rows, draws, strict=True)]
            )
            found |= likelihood(binary, random_stream(int(records["hash"][0])))
        names[:] = found
        return np.column_stack(list(found.values()))

    runs = unseen.apply(figures, threads)
    values = np.concatenate([run.outputs for run in runs if len(run.places)] or [np.empty(0)])
    unseen.require_some(len(values))
    error, *nats = values.mean(axis=0, dtype=np.float64).tolist()
    return GeneratorScores(
        images=len(values),
        split=unseen.split_name(),
        excluded=unseen.excluded,
        unreadable=unseen.unreadable,
        squared_error=error,
        nats=dict(zip(names[1:], nats, strict=True)),
    )


def sample(
    out: PathLike,
    checkpoint: PathLike | Checkpoint = DEFAULT_GENERATOR,
    *,
    images: Sequence[PathLike] = (),
    manifold: bool = False,
    count: int = 64,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Draw `count` new images, reconstructions of `images`, or a two-number code's `manifold`.

    If `out` ends in .gif, animate DRAW's steps with its attention window.
    """
    is_animated = os.fspath(out).lower().endswith(".gif")
    output_path(out, SAMPLES, "--out", overwrite, images)
    if is_animated + manifold + bool(images) > 1:
        raise SettingsError("Choose one of images to reconstruct, --manifold and a .gif.")
    if seed and (images or manifold):
        raise SettingsError("--seed would have no effect: this picture draws nothing at random.")
    if not 1 <= count <= MOST_PICTURES or seed < 0:
        raise SettingsError(f"--count must be from 1 to {MOST_PICTURES}, and --seed at least 0.")
    model, random = load(checkpoint), random_stream(seed)
    generator = _generator(model)
    layer, mark = generator.layer, SAMPLES.mark
    with ThreadPool():
        if is_animated:
            if not isinstance(layer, Draw):
                raise SettingsError("Only --method draw has steps to animate. Name a .png file.")
            frames = layer.frames(count, random)
            picture = animation([(generator.images(rows), boxes) for rows, boxes in frames], mark)
        elif images:
            picture = mosaic(_reconstructions(model, generator, expand(images), count), mark)
        elif manifold:
            picture = mosaic(in_rows(generator.images(_manifold(generator, count))), mark)
        else:
            try:
                picture = mosaic(in_rows(generator.images(layer.sample(count, random))), mark)
            except ValueError as reason:
                raise SettingsError(f"Name images to reconstruct: {reason}.") from None
    with replacing(out) as file:
        file.write(picture)


def _generator(checkpoint: Checkpoint) -> Generator:
    if not isinstance(checkpoint.model, Generator):
        raise ImagerecError(
            "This checkpoint is a classifier. 'imagerec pretrain' makes one that draws."
        )
    return checkpoint.model


def _reconstructions(
    model: Checkpoint, generator: Generator, paths: list[str], count: int
) -> list[list[Array]]:
    """Return rows of originals, each above a row of what the model makes of them."""
    paths = paths[:: max(1, len(paths) // count)][:count]
    runs = list(decode_files(paths, model.preprocessing, 1))
    for path, fault in zip(paths, (fault for run in runs for fault in run.faults), strict=True):
        if fault:
            raise ImagerecError(f"Cannot read {path}: {fault}.")
    originals = np.concatenate([run.records["pixels"] for run in runs])
    drawn = generator.images(generator.layer.reconstruct(generator.rows(originals)))
    pairs = zip(*map(partial(in_rows, across=12), (originals, drawn)), strict=True)
    return [row for pair in pairs for row in pair]


def _manifold(generator: Generator, count: int) -> Array:
    """Decode a square grid of codes, spaced so that each cell is equally likely."""
    if not isinstance(generator.layer, Vae) or generator.layer.code_size != 2:
        raise SettingsError("--manifold needs a --checkpoint from --method vae --code 2.")
    side = round(count**0.5)
    ticks = [NormalDist().inv_cdf((place + 0.5) / side) for place in range(side)]
    return generator.layer.decode(np.array([(x, y) for y in ticks for x in ticks], np.float32))
