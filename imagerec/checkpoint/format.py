"""A trained model and its record, in one `.npz` file. docs/checkpoint.md gives the format."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from imagerec.checkpoint.archive import Metadata, damaged, read_archive, write_archive
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.errors import ImagerecError
from imagerec.models.classifier import Classifier
from imagerec.models.model import Model
from imagerec.nn.description import describe, parse
from imagerec.nn.layer import BATCH
from imagerec.nn.network import Network
from imagerec.runtime.backend import Array
from imagerec.runtime.limits import MAX_ACTIVATIONS

_WEIGHTS = "network."
_HASHES = ("train_hashes", "val_hashes", "train_groups")


@dataclass
class Checkpoint:
    model: Model
    preprocessing: Preprocessing
    settings: dict[str, Any]
    history: list[dict[str, float]]
    scores: dict[str, float]  # On the validation images; empty without any.
    train_hashes: Array  # Every image that the weights have seen, in earlier runs too.
    val_hashes: Array
    train_groups: Array  # Hashes of the training images' group names.

    @property
    def classifier(self) -> Classifier:
        if not isinstance(self.model, Classifier):
            raise ImagerecError(
                "This checkpoint comes from 'pretrain', and knows no classes."
                " Make a classifier of it with 'imagerec train DATA --init FILE'."
            )
        return self.model

    def write(self, file: IO[bytes]) -> None:
        model, network, kind = self.model, self.model.network, "generator"
        metadata: Metadata = {
            "network": describe(network.layers),
            "preprocessing": asdict(self.preprocessing),
            "settings": self.settings,
            "history": self.history,
            "scores": self.scores,
        }
        if isinstance(model, Classifier):
            kind = "classifier"
            metadata |= {
                "classes": model.classes,
                "flip": model.flip,
                "temperature": model.temperature,
            }
        arrays = {_WEIGHTS + name: array for name, array in network.arrays().items()}
        hashes = {name: getattr(self, name) for name in _HASHES}
        write_archive(file, kind, metadata, arrays | hashes)

    @staticmethod
    def read(path: Path) -> "Checkpoint":
        metadata, arrays = read_archive(path, "classifier", "generator")
        try:
            return _assemble(metadata, arrays)
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise damaged(path, error) from None


def _assemble(metadata: Metadata, arrays: dict[str, Array]) -> Checkpoint:
    rules = metadata["preprocessing"]
    for name in ("integer_range", "float_range"):
        rules[name] = rules[name] and tuple(rules[name])
    preprocessing = Preprocessing(**rules)
    network = Network(parse(metadata["network"]), preprocessing.shape)
    model = _model(metadata, network)
    if network.activations > MAX_ACTIVATIONS:
        raise ValueError("its layers are too large to run")
    network.load({name.removeprefix(_WEIGHTS): array for name, array in arrays.items()})
    if not all(np.isfinite(parameter.value).all() for parameter in network.parameters):
        raise ValueError("some weights are not finite")
    return Checkpoint(
        model,
        preprocessing,
        dict(metadata["settings"]),
        list(metadata["history"]),
        dict(metadata["scores"]),
        *(arrays[name].astype(np.uint64).ravel() for name in _HASHES),
    )


def _model(metadata: Metadata, network: Network) -> Model:
    if metadata["kind"] == "generator":
        from imagerec.models.generator import Generator

        return Generator(network)
    classes = [str(name) for name in metadata["classes"]]
    temperature = float(metadata["temperature"])
    if network.output_shape != (BATCH, len(classes)) or not 0 < temperature < math.inf:
        raise ValueError("its network does not give a probability for each class")
    return Classifier(network, classes, bool(metadata["flip"]), temperature)
