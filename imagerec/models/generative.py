"""The methods of `pretrain`: each generative layer, with the defaults that suit it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from imagerec.errors import SettingsError
from imagerec.models.family import Design, Family, Task, default_epochs, power_of_two
from imagerec.nn.activations import Relu, Sigmoid
from imagerec.nn.combinators import Frozen
from imagerec.nn.dense import Dense
from imagerec.nn.generative.autoencoders import Autoencoder, Vae
from imagerec.nn.generative.base import Generative
from imagerec.nn.generative.draw import Draw
from imagerec.nn.generative.rbm import Rbm
from imagerec.nn.generative.rbm_variants import GaussianRbm, SpikeSlabRbm, SubspaceRbm
from imagerec.nn.generative.stacks import Dbm, Dbn
from imagerec.nn.layer import Layer
from imagerec.nn.layout import Flatten
from imagerec.nn.network import Network
from imagerec.nn.normalisation import Standardise
from imagerec.runtime.backend import Array, Random
from imagerec.settings.values import Settings

ATTENTION_GRID = 12


@dataclass
class Method(Family):
    make: Callable[[Settings, Task], Generative]
    usual: dict[str, Any]  # For 60,000 images. Fewer get more epochs.

    size_range = (1, 32)

    def defaults(self, settings: Settings, task: Task) -> Settings:
        batch_size = power_of_two(task.images / 12, 32, 128)
        usual = settings.with_defaults(**self.usual, batch_size=batch_size, warmup=0.03)
        epochs = self.usual["epochs"] * math.sqrt(60_000 / task.images)
        return usual.with_defaults(
            epochs=default_epochs(settings, epochs, 3, 300),
            shard_size=max(32, min(128, usual.batch_size // 2)),
            lr=usual.lr * (10 if usual.optimizer == "sgd" else 1),
            steps=3 if usual.sampler == "perturb-and-map" else usual.steps,
        )

    def design(self, settings: Settings, task: Task) -> Design:
        if not settings.hidden:
            raise SettingsError(f"--method {settings.method} needs a hidden layer.")
        scale, model = Standardise(), self.make(settings, task)

        def prepare(network: Network, sample: Array, random: Random) -> None:
            scale.deviation.value = np.full(task.shape[-1], 255, np.float32)
            model.mean_image = sample.mean(axis=0).reshape(-1) / 255

        return Design([Frozen([scale, Flatten()]), model], prepare)


def _stack(widths: tuple[int, ...], outputs: int) -> list[Layer]:
    return [*(layer for width in widths for layer in (Dense(width), Relu())), Dense(outputs)]


def _autoencoder(settings: Settings, task: Task) -> Generative:
    decoder = [*_stack(settings.hidden[::-1], math.prod(task.shape)), Sigmoid()]
    return Autoencoder(_stack(settings.hidden, settings.code), decoder)


def _vae(settings: Settings, task: Task) -> Generative:
    decoder = _stack(settings.hidden[::-1], math.prod(task.shape))
    return Vae(_stack(settings.hidden, 2 * settings.code), decoder)


def _only_width(settings: Settings) -> int:
    if len(settings.hidden) > 1:
        raise SettingsError(f"--method {settings.method} takes one width in --hidden.")
    return settings.hidden[0]


def _sampling(settings: Settings) -> tuple[int, int]:
    """Return the Gibbs steps and the number of persistent chains."""
    if settings.sampler == "perturb-and-map" and settings.method not in ("rbm", "dbn"):
        raise SettingsError("--sampler perturb-and-map is for the binary rbm and dbn.")
    return settings.steps, settings.batch_size if settings.sampler == "pcd" else 0


def _rbm(units: int, settings: Settings) -> Rbm:
    return Rbm(units, *_sampling(settings), perturb=settings.sampler == "perturb-and-map")


def _draw(settings: Settings, task: Task) -> Generative:
    height, width, _ = task.shape
    window = min(ATTENTION_GRID, max(height, width)) if settings.attention else 0
    return Draw(height, width, _only_width(settings), settings.code, settings.steps, window)


# With momentum, the weights run ahead of the chains that sample them, and oscillate.
_MACHINE = {"hidden": (500,), "epochs": 10, "lr": 0.003, "momentum": 0.0, "sampler": "cd"}

METHODS = {
    "autoencoder": Method(
        _autoencoder, {"hidden": (512, 256), "code": 30, "epochs": 20, "lr": 0.002}
    ),
    "rbm": Method(
        lambda s, _: _rbm(_only_width(s), s), _MACHINE | {"sampler": "pcd", "epochs": 40}
    ),
    "gaussian-rbm": Method(
        lambda s, _: GaussianRbm(_only_width(s), *_sampling(s)), _MACHINE | {"lr": 0.0005}
    ),
    "spike-slab-rbm": Method(lambda s, _: SpikeSlabRbm(_only_width(s), *_sampling(s)), _MACHINE),
    "subspace-rbm": Method(
        lambda s, _: SubspaceRbm(_only_width(s), *_sampling(s)), _MACHINE | {"hidden": (300,)}
    ),
    "dbn": Method(
        lambda s, _: Dbn([_rbm(units, s) for units in s.hidden]),
        _MACHINE | {"hidden": (500, 1000), "epochs": 12, "sampler": "pcd"},
    ),
    "dbm": Method(
        lambda s, _: Dbm(s.hidden, s.batch_size, s.steps),
        {"hidden": (500, 1000), "epochs": 6, "lr": 0.002, "momentum": 0.0},
    ),
    "vae": Method(_vae, {"hidden": (512, 384), "code": 32, "epochs": 60, "lr": 0.002}),
    "draw": Method(_draw, {"hidden": (160,), "code": 12, "steps": 8, "epochs": 10, "lr": 0.004}),
}
