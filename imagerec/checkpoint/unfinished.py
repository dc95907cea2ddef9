"""The file that holds the state of an unfinished run."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any

from imagerec.checkpoint.archive import damaged, read_archive, write_archive
from imagerec.checkpoint.format import read_preprocessing
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.runtime.backend import Array
from imagerec.settings.values import Settings

_KIND = "unfinished run"


@dataclass(frozen=True)
class Unfinished:
    settings: Settings  # With the defaults that the run chose.
    conditions: list[str]  # Options that are not settings, such as gates, and must be repeated.
    seconds: float  # Spent so far.
    classes: list[str]
    preprocessing: Preprocessing
    init: str  # The fingerprint of the weights that the run started from.
    images: Array  # Three rows, with a column for each image: its hash, its label and its split.
    attempt: dict[str, Any]  # This and the arrays are the trainer's snapshot.
    arrays: dict[str, Array]

    def write(self, file: IO[bytes]) -> None:
        metadata = {name: getattr(self, name) for name in _PLAIN} | {
            "settings": self.settings.as_dict(),
            "given": self.settings.given_values(),
            "preprocessing": asdict(self.preprocessing),
        }
        write_archive(file, _KIND, metadata, self.arrays | {"images": self.images})

    @staticmethod
    def read(path: Path) -> Unfinished:
        metadata, arrays = read_archive(path, _KIND)
        try:
            return Unfinished(
                settings=Settings.stored(metadata["settings"], given=metadata["given"]),
                preprocessing=read_preprocessing(metadata["preprocessing"]),
                images=arrays.pop("images"),
                arrays=arrays,
                **{name: metadata[name] for name in _PLAIN},
            )
        except (KeyError, TypeError, ValueError) as error:
            raise damaged(path, error) from None


_PLAIN = ("conditions", "seconds", "classes", "init", "attempt")
