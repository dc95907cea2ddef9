"""The multilayer perceptron, on flattened pixels or their principal components."""

import math
from itertools import pairwise

from imagerec.errors import SettingsError
from imagerec.models.components import whitening
from imagerec.models.family import (
    Design,
    Family,
    Task,
    default_epochs,
    fit_standardisation,
    power_of_two,
)
from imagerec.nn.activations import Dropout, Relu, Sigmoid, Tanh
from imagerec.nn.combinators import Frozen, chain
from imagerec.nn.dense import Dense
from imagerec.nn.layer import Layer, Run
from imagerec.nn.layout import Flatten
from imagerec.nn.network import Network
from imagerec.nn.normalisation import Standardise
from imagerec.runtime.backend import Array, Random
from imagerec.settings.values import Settings

ACTIVATIONS: dict[str, type[Relu | Sigmoid | Tanh]] = {
    "relu": Relu,
    "sigmoid": Sigmoid,
    "tanh": Tanh,
}
HIDDEN, NARROW_HIDDEN = (512, 128), (512, 64)


class Mlp(Family):
    size_range = (1, 32)

    def defaults(self, settings: Settings, task: Task) -> Settings:
        pixels, is_small = math.prod(task.shape), task.images < 20_000
        settings = settings.with_defaults(pca=min(128, pixels), hidden=HIDDEN)
        if settings.pca > pixels:
            raise SettingsError(
                f"--pca {settings.pca} is more than the {pixels:,} values in an image."
            )
        if not settings.pca:
            settings.refuse_unused(["whiten"], "--pca is 0")
        if not settings.hidden:
            settings.refuse_unused(["activation"], "there are no hidden layers")
        settings = settings.with_defaults(
            optimizer="muon" if _suits_muon(settings, settings.pca or pixels) else "adamw",
            whiten=0.0 if is_small else 0.3,  # The minor components of few images are noise.
            dropout=0.2 if is_small and settings.hidden else 0.0,
        )
        if settings.optimizer == "muon":
            settings = settings.with_defaults(
                hidden=NARROW_HIDDEN if task.classes <= 16 else HIDDEN,
                lr=0.02,
                weight_decay=1.0 if is_small else 0.5,
                momentum=0.8,
                warmup=0.04,
                batch_size=power_of_two(5 * math.sqrt(task.images), 32, 1024),
                epochs=default_epochs(settings, 4 * (60_000 / task.images) ** 0.4, 2, 100),
            )
        else:
            adamw_lr = 0.003 if not settings.pca else 0.01 if is_small else 0.02
            settings = settings.with_defaults(
                lr=0.1 if settings.optimizer == "sgd" else adamw_lr,
                weight_decay=0.005 if settings.optimizer == "sgd" else 0.3,
                batch_size=power_of_two(task.images / 24, 32, 1024),
                epochs=default_epochs(settings, 6 * (60_000 / task.images) ** 0.35, 3, 100),
            )
        return settings.with_defaults(shard_size=max(256, min(512, settings.batch_size // 2)))

    def defaults_with_unlabelled(self, settings: Settings, task: Task) -> Settings:
        images = max(task.images, task.unlabelled)
        usual = self.defaults(settings.inheriting(optimizer="adamw"), task._replace(images=images))
        return usual.with_defaults(
            epochs=default_epochs(settings, 40 * (60_000 / images) ** 0.5, 5, 300),
            batch_size=power_of_two(images / 24, 32, 512),
            shard_size=256,
            lr=usual.lr / 2,
            shift=0.07,
            zoom=0.15,
            cutout=0.3,
        )

    def design(self, settings: Settings, task: Task) -> Design:
        standardise, flatten, components = Standardise(), Flatten(), Dense(settings.pca)
        stem = [standardise, flatten, components] if settings.pca else [standardise, flatten]
        layers: list[Layer] = [Frozen(stem)]
        for width in settings.hidden:
            layers += [Dense(width), ACTIVATIONS[settings.activation]()]
            layers += [Dropout(settings.dropout)] if settings.dropout else []
        if settings.dropout and not settings.hidden:
            layers.append(Dropout(settings.dropout))

        def prepare(network: Network, sample: Array, random: Random) -> None:
            fit_standardisation(standardise, sample)
            if settings.pca:
                rows, _ = chain([standardise, flatten], sample, Run())
                fit = whitening(rows, settings.pca, settings.whiten, random)
                components.weight.value, components.bias.value = fit

        return Design([*layers, Dense(task.classes)], prepare)


def _suits_muon(settings: Settings, inputs: int) -> bool:
    """Muon needs fewer steps, but each costs the cube of a matrix's shorter side."""
    side = max(map(min, pairwise((inputs, *settings.hidden))), default=0)
    return 0 < side <= 128 and settings.batch_size >= 128
