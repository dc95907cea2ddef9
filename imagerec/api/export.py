"""`export`: a model for any ONNX runtime."""

import json
from dataclasses import asdict

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.checkpoint.format import Checkpoint, load
from imagerec.errors import ImagerecError
from imagerec.outputs.ownership import output_path
from imagerec.outputs.purposes import EXPORT
from imagerec.runtime.files import PathLike, replacing


def export(
    out: PathLike,
    checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT,
    *,
    unfamiliar: bool = False,
    overwrite: bool = False,
) -> None:
    """Write an ONNX graph from resized pixels to calibrated probabilities.

    With `unfamiliar`, it has a second output of that name.
    """
    from imagerec.models.export import to_onnx

    model = load(checkpoint)
    if unfamiliar and not model.classifier.familiarity:
        raise ImagerecError(
            "--unfamiliar needs a summary of the training images, which version 0.2.0 did not"
            " store. Train the model again."
        )
    output_path(out, EXPORT, "FILE.onnx", overwrite, [checkpoint], model.classifier.classes)
    metadata = {
        "classes": json.dumps(model.classifier.classes),
        "thresholds": json.dumps(model.classifier.head.thresholds),
        "preprocessing": json.dumps(asdict(model.preprocessing) | {"resample": "bicubic"}),
    }
    with replacing(out) as file:
        file.write(to_onnx(model.classifier, metadata, unfamiliar))
