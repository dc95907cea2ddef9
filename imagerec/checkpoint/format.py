"""A trained model and its record, in one `.npz` file. docs/checkpoint.md gives the format."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, cast

import numpy as np

from imagerec.checkpoint.archive import damaged, read_archive, write_archive
from imagerec.checkpoint.migrations import Metadata
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.errors import ImagerecError
from imagerec.models.classifier import Classifier
from imagerec.models.familiarity import Familiarity
from imagerec.models.heads.multi_label import MultiLabel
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

_HEADS = {head.kind: head for head in (SingleLabel, MultiLabel)}
_WEIGHTS, _SKETCHES, _SUMMARY = "network.", "sketches.", "familiarity."
_HASHES = ("train_hashes", "val_hashes", "train_groups", "out_of_fold_hashes")


@dataclass
class Checkpoint:
    model: Model
    preprocessing: Preprocessing
    settings: dict[str, Any]
    history: list[dict[str, float]]
    scores: dict[str, float]  # On the validation images; empty without any.
    train_hashes: Array  # Of every image that the weights have seen. All hashes are sorted.
    val_hashes: Array
    train_groups: Array  # Hashes of the training images' group names.
    sketches: list[Array] = field(default_factory=list)  # They tell near copies of seen images.
    # If the model was trained on all its images: logits for them from models that were not.
    out_of_fold_hashes: Array = field(default_factory=lambda: np.empty(0, np.uint64))
    out_of_fold_logits: Array = field(default_factory=lambda: np.empty((0, 0), np.float32))

    @property
    def classifier(self) -> Classifier:
        if not isinstance(self.model, Classifier):
            raise ImagerecError(
                "This checkpoint comes from 'pretrain', and knows no classes."
                " Make a classifier of it with 'imagerec train DATA --init FILE'."
            )
        return self.model

    @property
    def generator(self) -> Generator:
        if isinstance(self.model, Classifier):
            raise ImagerecError(
                "This checkpoint is a classifier. 'imagerec pretrain' makes one that draws."
            )
        return cast("Generator", self.model)

    def write(self, file: IO[bytes]) -> None:
        write_archive(file, *self._contents())

    @staticmethod
    def read(path: Path) -> Checkpoint:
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
            metadata |= {
                "classes": head.pop("classes"),
                "temperature": head.pop("temperature"),
                "head": head,
                "flip": model.flip,
                "rotate": model.rotate,
            }
        arrays = {_WEIGHTS + name: array for name, array in network.arrays().items()}
        arrays |= {name: getattr(self, name) for name in (*_HASHES, "out_of_fold_logits")}
        if isinstance(model, Classifier) and model.familiarity:
            arrays |= {_SUMMARY + name: one for name, one in model.familiarity.arrays().items()}
        arrays |= {f"{_SKETCHES}{number}": one for number, one in enumerate(self.sketches)}
        return kind, metadata, arrays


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
    model = _classifier(metadata, arrays, network) if kind == "classifier" else _generator(network)
    if network.activations > MAX_ACTIVATIONS:
        raise ValueError("its layers are too large to run")
    network.load({name.removeprefix(_WEIGHTS): array for name, array in arrays.items()})
    weights = (one.value for one in network.parameters if not one.is_quantised)
    if not all(np.isfinite(values).all() for values in weights):
        raise ValueError("some weights are not finite")
    if len(arrays["out_of_fold_logits"]) != len(arrays["out_of_fold_hashes"]):
        raise ValueError("its out-of-fold logits do not match their images")
    return Checkpoint(
        model,
        preprocessing,
        dict(metadata["settings"]),
        list(metadata["history"]),
        dict(metadata["scores"]),
        sketches=[array for name, array in arrays.items() if name.startswith(_SKETCHES)],
        out_of_fold_logits=arrays["out_of_fold_logits"],
        **{name: arrays[name].astype(np.uint64).ravel() for name in _HASHES},
    )


def _classifier(metadata: Metadata, arrays: dict[str, Array], network: Network) -> Classifier:
    classes, fields = [str(name) for name in metadata["classes"]], dict(metadata["head"])
    if network.output_shape != (BATCH, len(classes)):
        raise ValueError("its network does not give a probability for each class")
    head = _HEADS[fields.pop("kind")](classes, metadata["temperature"], **fields)
    classifier = Classifier(network, head, bool(metadata["flip"]), bool(metadata["rotate"]))
    if summary := {n.removeprefix(_SUMMARY): arrays[n] for n in arrays if n.startswith(_SUMMARY)}:
        summarised = network.layers[0 if classifier.has_frozen_backbone else -2]
        classifier.familiarity = Familiarity.from_arrays(summary, network.outputs[summarised][-1])
    return classifier


def _generator(network: Network) -> Model:
    from imagerec.models.generator import Generator

    return Generator(network)
