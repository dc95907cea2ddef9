"""The saved state of an unfinished run, and the checks that it still applies."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from imagerec.api.session import Session
from imagerec.checkpoint.archive import damaged, read_archive, write_archive
from imagerec.data.dataset import Dataset
from imagerec.errors import ImagerecError, counted, some_of
from imagerec.runtime.backend import Array
from imagerec.settings.declarations import Settings, flag, overlay, read_settings, read_values
from imagerec.training.feeds import weights_of

_KIND = "unfinished run"
_START_AFRESH = "or leave out --resume to start afresh"


@dataclass
class Unfinished:
    path: Path
    given: dict[str, Any]
    settings: Settings  # Those, with the defaults that the run chose.
    conditions: list[str]
    seconds: float  # Spent so far.
    identity: dict[str, Any]
    attempt: dict[str, Any]
    arrays: dict[str, Array]

    @staticmethod
    def read(path: Path) -> "Unfinished":
        metadata, arrays = read_archive(path, _KIND)
        try:
            stored = [metadata[name] for name in ("conditions", "seconds", "identity", "attempt")]
            conditions, seconds, identity, attempt = stored
            given = read_settings(metadata["given"])
            settings = Settings(**read_values(identity["settings"]))
        except KeyError as error:
            raise damaged(path, error) from None
        return Unfinished(path, given, settings, conditions, seconds, identity, attempt, arrays)

    def settings_for(self, given: dict[str, Any], conditions: list[str]) -> dict[str, Any]:
        """The run's own settings apply. The user may repeat them, but need not."""
        if dropped := [flag(name) for name in self.conditions if name not in conditions]:
            raise self._refusal(f"it was started with {some_of(dropped)}", "Give that again")
        self._refuse_changed_settings(_plain(given))
        return overlay(self.given, given)

    def restore(self, session: Session) -> None:
        identity = _identity(session)
        now, before = _images(session), self.arrays["images"]
        if identity["classes"] != self.identity["classes"]:
            changed = sorted(set(identity["classes"]) ^ set(self.identity["classes"]))
            raise self._refusal(f"the classes {some_of(changed)} came or went", "Restore the data")
        if not np.array_equal(now, before):
            paths = np.concatenate([images.paths for images in _sides(session)])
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
        session.trainer.restore(self.attempt, self.arrays)

    def _refuse_changed_settings(self, settings: dict[str, Any]) -> None:
        before = self.identity["settings"] | _plain(self.given)
        if changed := [name for name, value in settings.items() if before.get(name) != value]:
            changes = (
                f"{flag(name)} was {before.get(name)}, not {settings[name]}" for name in changed
            )
            raise self._refusal("; ".join(changes), "Give the same settings")

    def _refusal(self, reason: str, fix: str) -> ImagerecError:
        return ImagerecError(f"Cannot resume {self.path}: {reason}. {fix}, {_START_AFRESH}.")


def write_unfinished(session: Session, facts: dict[str, Any], file: IO[bytes]) -> None:
    attempt, arrays = session.trainer.snapshot()
    metadata = facts | {"given": session.given, "identity": _identity(session), "attempt": attempt}
    write_archive(file, _KIND, metadata, arrays | {"images": _images(session)})


def _plain(values: dict[str, Any]) -> dict[str, Any]:
    """Return the values as they come back from a file: with lists for tuples."""
    return dict(json.loads(json.dumps(values)))


def _identity(session: Session) -> dict[str, Any]:
    return _plain(
        {
            "classes": session.examples.classes,
            "preprocessing": repr(session.examples.preprocessing),
            "settings": vars(session.settings),
            "init": weights_of(session.earlier),
        }
    )


def _images(session: Session) -> Array:
    """Return a column for each image: its hash, its label, and which of the sides it is on."""
    columns = [
        np.stack([images.hashes, images.labels.astype("u8"), np.full(len(images), side, "u8")])
        for side, images in enumerate(_sides(session))
    ]
    return np.concatenate(columns, axis=1)


def _sides(session: Session) -> list[Dataset]:
    return [*session.examples.learned_from, session.examples.validation]
