"""The multilayer perceptron, on flattened pixels or their principal components."""

import math
from itertools import pairwise
from typing import Any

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
from imagerec.runtime.backend import Array, Random
from imagerec.settings.declarations import Settings, refuse_unused

ACTIVATIONS: dict[str, type[Relu | Sigmoid | Tanh]] = {
    "relu": Relu,
    "sigmoid": Sigmoid,
    "tanh": Tanh,
}
HIDDEN, NARROW_HIDDEN = (512, 128), (512, 64)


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
        is_small = task.images < 20_000
        optimizer = given.get("optimizer", "muon" if _suits_muon(pca or pixels, given) else "adamw")
        if optimizer == "muon":
            usual_batch, epochs = 5 * math.sqrt(task.images), 4 * (60_000 / task.images) ** 0.4
            decay = 1.0 if is_small else 0.5
            steps = {"lr": 0.02, "weight_decay": decay, "momentum": 0.8, "warmup": 0.04}
        else:
            usual_batch, epochs = task.images / 24, 6 * (60_000 / task.images) ** 0.35
            adamw = {"lr": 0.003 if not pca else 0.01 if is_small else 0.02, "weight_decay": 0.3}
            steps = {"lr": 0.1, "weight_decay": 0.005} if optimizer == "sgd" else adamw
            steps |= {"momentum": 0.9, "warmup": 0.15}
        batch_size = given.get("batch_size", power_of_two(usual_batch, 32, 1024))
        can_narrow = optimizer == "muon" and len(task.classes) <= 16
        return steps | {
            "optimizer": optimizer,
            "hidden": NARROW_HIDDEN if can_narrow else HIDDEN,
            "pca": pca,
            "whiten": 0.0 if is_small else 0.3,  # The minor components of few images are noise.
            "dropout": 0.2 if is_small and given.get("hidden") != () else 0.0,
            "batch_size": batch_size,
            "shard_size": max(256, min(512, batch_size // 2)),
            "epochs": epochs_for(given, epochs, 2 if optimizer == "muon" else 3, 100),
        }

    def defaults_with_unlabelled(self, task: Task, given: dict[str, Any]) -> dict[str, Any]:
        images = max(task.images, task.unlabelled)
        usual = self.defaults(task._replace(images=images), {"optimizer": "adamw"} | given)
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


def _suits_muon(inputs: int, given: dict[str, Any]) -> bool:
    """Muon needs fewer steps, but each costs the cube of a matrix's shorter side.

    At a low rate its steps, which have a fixed length, get less far than AdamW's.
    """
    side = max(map(min, pairwise((inputs, *given.get("hidden", HIDDEN)))), default=0)
    return 0 < side <= 128 and given.get("batch_size", 128) >= 128 and given.get("lr", 1) >= 0.005
