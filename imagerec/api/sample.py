"""`sample`: pictures from a model that `pretrain` made."""

import os
from collections.abc import Sequence
from functools import partial
from statistics import NormalDist

import numpy as np

from imagerec.api import DEFAULT_GENERATOR
from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.images.inputs import as_images
from imagerec.errors import SettingsError
from imagerec.inference.predictor import Predictor, with_folders_listed
from imagerec.models.generator import Generator
from imagerec.nn.generative.autoencoders import Vae
from imagerec.nn.generative.draw import Draw
from imagerec.outputs.ownership import output_path
from imagerec.outputs.purposes import SAMPLES
from imagerec.report.mosaic import animation, in_rows, mosaic
from imagerec.runtime.backend import Array, random_stream
from imagerec.runtime.files import PathLike, replacing
from imagerec.runtime.threads import ThreadPool

MOST_PICTURES = 1024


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
    generator = model.generator
    layer, mark = generator.layer, SAMPLES.mark
    with ThreadPool():
        if is_animated:
            if not isinstance(layer, Draw):
                raise SettingsError("Only --method draw has steps to animate. Name a .png file.")
            frames = layer.frames(count, random)
            picture = animation([(generator.images(rows), boxes) for rows, boxes in frames], mark)
        elif images:
            picture = mosaic(_reconstructions(model, generator, images, count), mark)
        elif manifold:
            picture = mosaic(in_rows(generator.images(_manifold(generator, count))), mark)
        else:
            try:
                picture = mosaic(in_rows(generator.images(layer.sample(count, random))), mark)
            except ValueError as reason:
                raise SettingsError(f"Name images to reconstruct: {reason}.") from None
    with replacing(out) as file:
        file.write(picture)


def _reconstructions(
    model: Checkpoint, generator: Generator, paths: Sequence[PathLike], count: int
) -> list[list[Array]]:
    """Return rows of originals, each above a row of what the model makes of them."""
    images = with_folders_listed(as_images(paths, model.preprocessing))
    chosen, predictor = images[:: max(1, len(images) // count)][:count], Predictor(model)
    originals = predictor.map_all(lambda records: records["pixels"], chosen, "Reading")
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
