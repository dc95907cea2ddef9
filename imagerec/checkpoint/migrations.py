"""Brings the metadata of an older file up to the current format, one version at a time."""

import ast
from collections.abc import Callable
from typing import Any

from imagerec.data.sources.walk import class_name

Metadata = dict[str, Any]


def _from_version_1(metadata: Metadata) -> None:
    if metadata["kind"] == "classifier":
        metadata["classes"] = [class_name(str(name)) for name in metadata["classes"]]
        metadata["head"] = {"kind": "single_label", "temperature": metadata.pop("temperature")}
    elif metadata["kind"] == "unfinished run":
        metadata |= metadata.pop("identity")
        metadata["classes"] = [class_name(name) for name in metadata["classes"] if name]
        call: Any = ast.parse(metadata["preprocessing"], mode="eval").body  # It was a `repr`.
        metadata["preprocessing"] = {one.arg: ast.literal_eval(one.value) for one in call.keywords}
        guard = metadata["attempt"]["guard"]
        guard["chance_loss"] = guard.pop("ignorant")
    if metadata["settings"].get("model") in ("resnet18", "resnet50", "dinov2-small"):
        metadata["settings"]["hidden"] = []  # It held the MLP's default, which backbones ignored.


# Each changes the metadata of its version, in place, into that of the next.
MIGRATIONS: dict[int, Callable[[Metadata], None]] = {1: _from_version_1}
FORMAT_VERSION = max(MIGRATIONS) + 1
