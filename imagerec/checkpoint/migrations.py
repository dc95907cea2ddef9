"""Brings an older file up to the current format, one version at a time."""

import ast
from collections.abc import Callable
from typing import Any

import numpy as np

from imagerec.data.sources.walk import class_name
from imagerec.runtime.backend import Array

Metadata = dict[str, Any]


def _from_version_1(metadata: Metadata, arrays: dict[str, Array]) -> None:
    arrays |= {
        "out_of_fold_hashes": np.empty(0, "u8"),
        "out_of_fold_logits": np.empty((0, 0), "f4"),
    }
    if metadata["kind"] == "classifier":
        metadata["classes"] = [class_name(str(name)) for name in metadata["classes"]]
        metadata["rotate"] = False
        metadata["head"] = {"kind": "single_label"}
    elif metadata["kind"] == "unfinished run":
        metadata |= metadata.pop("identity")
        metadata["classes"] = [class_name(name) for name in metadata["classes"] if name]
        call: Any = ast.parse(metadata["preprocessing"], mode="eval").body  # It was a `repr`.
        metadata["preprocessing"] = {one.arg: ast.literal_eval(one.value) for one in call.keywords}
        guard = metadata["attempt"]["guard"]
        guard["chance_loss"] = guard.pop("ignorant")
    if metadata["settings"].get("model") in ("resnet18", "resnet50", "dinov2-small"):
        metadata["settings"]["hidden"] = []  # It held the MLP's default, which backbones ignored.


# Each changes the metadata and arrays of its version, in place, into those of the next.
MIGRATIONS: dict[int, Callable[[Metadata, dict[str, Array]], None]] = {1: _from_version_1}
FORMAT_VERSION = max(MIGRATIONS) + 1
