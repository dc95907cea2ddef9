"""The multilayer perceptron, on flattened pixels or their principal components."""

import math
from typing import Any

from imagerec.backend import Array, Random
from imagerec.config import Settings, refuse_unused
from imagerec.errors import SettingsError
from imagerec.models.components import whitening
from imagerec.models.family import (
    Design,
    Family,
    Task,
    epochs_for,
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

ACTIVATIONS: dict[str, type[Relu | Sigmoid | Tanh]] = {
    "relu": Relu,
    "sigmoid": Sigmoid,
    "tanh": Tanh,
}


class Mlp(Family):
    sides = (1, 32)

    def defaults(self, task: Task, given: dict[str, Any]) -> dict[str, Any]:
        pixels = math.prod(task.shape)
        pca = given.get("pca", min(128, pixels))
        if pca > pixels:
            raise SettingsError(f"--pca {pca} is more than the {pixels:,} values in an image.")
        if not pca:
            refuse_unused(given, ["whiten"], "--pca is 0")
        if given.get("hidden") == ():
            refuse_unused(given, ["activation"], "there are no hidden layers")
        batch_size = given.get("batch_size", power_of_two(task.images / 24, 32, 1024))
        is_sgd, is_small = given.get("optimizer") == "sgd", task.images < 20_000
        return {
            "hidden": (512, 128),
            "pca": pca,
            "whiten": 0.0 if is_small else 0.3,  # The minor components of few images are noise.
            "dropout": 0.2 if is_small and given.get("hidden") != () else 0.0,
            "batch_size": batch_size,
            "shard_size": max(256, min(512, batch_size // 2)),
            "epochs": epochs_for(given, 6 * (60_000 / task.images) ** 0.35, 3, 100),
            "lr": 0.1 if is_sgd else 0.003 if not pca else 0.01 if is_small else 0.02,
            "weight_decay": 0.005 if is_sgd else 0.3,
        }

    def defaults_with_unlabelled(self, task: Task, given: dict[str, Any]) -> dict[str, Any]:
        images = max(task.images, task.unlabelled)
        usual = self.defaults(task._replace(images=images), given)
        epochs = epochs_for(given, 40 * (60_000 / images) ** 0.5, 5, 300)
        batch_size = given.get("batch_size", power_of_two(images / 24, 32, 512))
        sizes = {"epochs": epochs, "batch_size": batch_size, "shard_size": 256}
        return usual | sizes | {"lr": usual["lr"] / 2, "shift": 0.07, "zoom": 0.15, "cutout": 0.3}

    def design(self, task: Task, settings: Settings) -> Design:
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

        return Design([*layers, Dense(len(task.classes))], prepare)
