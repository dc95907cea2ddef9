"""A trained model and its record, in one `.npz` file. docs/checkpoint.md gives the format."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

import numpy as np

from imagerec.checkpoint.archive import damaged, read_archive, write_archive
from imagerec.checkpoint.migrations import Metadata
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.errors import ImagerecError
from imagerec.models.classifier import Classifier
from imagerec.models.heads.single_label import SingleLabel
from imagerec.models.model import Model
from imagerec.nn.description import describe, parse
from imagerec.nn.layer import BATCH
from imagerec.nn.network import Network
from imagerec.runtime.backend import Array
from imagerec.runtime.files import PathLike
from imagerec.runtime.limits import MAX_ACTIVATIONS

if TYPE_CHECKING:
    from imagerec.models.generator import Generator

_HEADS = {head.kind: head for head in (SingleLabel,)}
_WEIGHTS = "network."
_HASHES = ("train_hashes", "val_hashes", "train_groups")


@dataclass
class Checkpoint:
    model: Model
    preprocessing: Preprocessing
    settings: dict[str, Any]
    history: list[dict[str, float]]
    scores: dict[str, float]  # On the validation images; empty without any.
    train_hashes: Array  # Of every image that the weights have seen. These three are sorted.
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

    @property
    def generator(self) -> "Generator":
        if isinstance(self.model, Classifier):
            raise ImagerecError(
                "This checkpoint is a classifier. 'imagerec pretrain' makes one that draws."
            )
        return cast("Generator", self.model)

    def write(self, file: IO[bytes]) -> None:
        write_archive(file, *self._contents())

    @staticmethod
    def read(path: Path) -> "Checkpoint":
        metadata, arrays = read_archive(path, "classifier", "generator")
        try:
            return _assemble(metadata["kind"], metadata, arrays)
        except (KeyError, TypeError, ValueError, AttributeError, RecursionError) as error:
            raise damaged(path, error) from None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle and copy it as the plain data that a file holds."""
        return _assemble, self._contents()

    def _contents(self) -> tuple[str, Metadata, dict[str, Array]]:
        model, network, kind = self.model, self.model.network, "generator"
        metadata: Metadata = {
            "network": describe(network.layers),
            "preprocessing": asdict(self.preprocessing),
            "settings": self.settings,
            "history": self.history,
            "scores": self.scores,
        }
        if isinstance(model, Classifier):
            kind, head = "classifier", asdict(model.head) | {"kind": model.head.kind}
            metadata |= {"classes": head.pop("classes"), "head": head, "flip": model.flip}
        arrays = {_WEIGHTS + name: array for name, array in network.arrays().items()}
        return kind, metadata, arrays | {name: getattr(self, name) for name in _HASHES}


def load(checkpoint: PathLike | Checkpoint) -> Checkpoint:
    """Read a checkpoint once, to pass it to many calls of `predict` or `evaluate`."""
    return checkpoint if isinstance(checkpoint, Checkpoint) else Checkpoint.read(Path(checkpoint))


def read_preprocessing(fields: Metadata) -> Preprocessing:
    """JSON has turned the ranges into lists."""
    ranges: Metadata = {
        name: tuple(value) for name, value in fields.items() if isinstance(value, list)
    }
    return Preprocessing(**fields | ranges)


def _assemble(kind: str, metadata: Metadata, arrays: dict[str, Array]) -> Checkpoint:
    preprocessing = read_preprocessing(metadata["preprocessing"])
    network = Network(parse(metadata["network"]), preprocessing.shape)
    model = _classifier(metadata, network) if kind == "classifier" else _generator(network)
    if network.activations > MAX_ACTIVATIONS:
        raise ValueError("its layers are too large to run")
    network.load({name.removeprefix(_WEIGHTS): array for name, array in arrays.items()})
    weights = (one.value for one in network.parameters if not one.is_quantised)
    if not all(np.isfinite(values).all() for values in weights):
        raise ValueError("some weights are not finite")
    return Checkpoint(
        model,
        preprocessing,
        dict(metadata["settings"]),
        list(metadata["history"]),
        dict(metadata["scores"]),
        *(arrays[name].astype(np.uint64).ravel() for name in _HASHES),
    )


def _classifier(metadata: Metadata, network: Network) -> Classifier:
    classes, fields = [str(name) for name in metadata["classes"]], dict(metadata["head"])
    if network.output_shape != (BATCH, len(classes)):
        raise ValueError("its network does not give a probability for each class")
    return Classifier(
        network, _HEADS[fields.pop("kind")](classes, **fields), bool(metadata["flip"])
    )


def _generator(network: Network) -> Model:
    from imagerec.models.generator import Generator

    return Generator(network)
