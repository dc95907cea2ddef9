"""The saved state of an unfinished run, and the checks that it still applies."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from imagerec.api.fitting import Fit
from imagerec.api.inputs import fingerprint
from imagerec.archive import damaged, read_archive, write_archive
from imagerec.backend import Array
from imagerec.config import flag, overlay, read_settings
from imagerec.errors import ImagerecError, counted, some_of

_KIND = "unfinished run"
_START_AFRESH = "or leave out --resume to start afresh"


@dataclass
class Unfinished:
    path: Path
    given: dict[str, Any]
    seconds: float  # Spent so far.
    identity: dict[str, Any]
    attempt: dict[str, Any]
    arrays: dict[str, Array]

    @staticmethod
    def read(path: Path) -> "Unfinished":
        metadata, arrays = read_archive(path, _KIND)
        try:
            stored = (metadata[name] for name in ("seconds", "identity", "attempt"))
            seconds, identity, attempt = stored
            given = read_settings(metadata["given"])
        except KeyError as error:
            raise damaged(path, error) from None
        return Unfinished(path, given, seconds, identity, attempt, arrays)

    def settings_for(self, given: dict[str, Any]) -> dict[str, Any]:
        """The run's own settings apply. The user may repeat them, but need not."""
        self._refuse_changed_settings(_plain(given))
        return overlay(self.given, given)

    def restore(self, fit: Fit) -> None:
        identity, train = _identity(fit), fit.examples.train
        now, before = _images(fit), self.arrays["images"]
        if identity["classes"] != self.identity["classes"]:
            changed = sorted(set(identity["classes"]) ^ set(self.identity["classes"]))
            raise self._refusal(f"the classes {some_of(changed)} came or went", "Restore the data")
        if not np.array_equal(now, before):
            paths = np.concatenate([train.paths, fit.examples.validation.paths])
            added = list(paths[~np.isin(now[0], before[0])])
            gone = int((~np.isin(before[0], now[0])).sum())
            changes = [f"{some_of(added, 3)} new or changed"] if added else []
            changes += [f"{counted(gone, 'image')} gone"] if gone else []
            change = "; ".join(changes) or "labels, copies or the split differ"
            raise self._refusal(f"the data changed ({change})", "Restore it")
        if identity["init"] != self.identity["init"]:
            raise self._refusal("it started from other weights", "Give the same --init")
        if identity["preprocessing"] != self.identity["preprocessing"]:
            raise self._refusal("the images are now read another way", "Restore the data")
        self._refuse_changed_settings(identity["settings"])
        fit.trainer.restore(self.attempt, self.arrays)

    def _refuse_changed_settings(self, settings: dict[str, Any]) -> None:
        before = self.identity["settings"] | _plain(self.given)
        if changed := [name for name, value in settings.items() if before.get(name) != value]:
            changes = (
                f"{flag(name)} was {before.get(name)}, not {settings[name]}" for name in changed
            )
            raise self._refusal("; ".join(changes), "Give the same settings")

    def _refusal(self, reason: str, fix: str) -> ImagerecError:
        return ImagerecError(f"Cannot resume {self.path}: {reason}. {fix}, {_START_AFRESH}.")


def write_unfinished(file: IO[bytes], fit: Fit, given: dict[str, Any], seconds: float) -> None:
    attempt, arrays = fit.trainer.snapshot()
    metadata = {"given": given, "seconds": seconds, "identity": _identity(fit), "attempt": attempt}
    write_archive(file, _KIND, metadata, arrays | {"images": _images(fit)})


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """Return the values as they come back from a file: with lists for tuples."""
    return dict(json.loads(json.dumps(values)))


def _identity(fit: Fit) -> dict[str, Any]:
    init = fit.earlier.classifier.network.parameters if fit.earlier else []
    return _plain(
        {
            "classes": fit.examples.classes,
            "preprocessing": repr(fit.examples.preprocessing),
            "settings": vars(fit.settings),
            "init": fingerprint(init),
        }
    )


def _images(fit: Fit) -> Array:
    """Return a column for each image: its hash, its label, and 1 if it is for validation."""
    sides = (fit.examples.train, fit.examples.validation)
    columns = [
        np.stack([images.hashes, images.labels.astype("u8"), np.full(len(images), side, "u8")])
        for side, images in enumerate(sides)
    ]
    return np.concatenate(columns, axis=1)
