"""The files of a training run, written so that a kill or a full disk loses nothing."""

import itertools
import os
import shutil
import zipfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from imagerec.checkpoint.format import Checkpoint
from imagerec.errors import ImagerecError
from imagerec.runtime.files import hold_lock, replacing


class RunFiles:
    """For `model.npz` the others are `model.prev.npz`, `model.resume.npz`, `model.rejected.npz`.

    Of several ranks, only the first may use the methods.
    """

    def __init__(self, path: Path) -> None:
        self.path = path.resolve() if path.is_symlink() else path
        self.previous, self.unfinished = self._sibling("prev"), self._sibling("resume")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Fail now if the file cannot be written or another run is writing it."""
        path = self.path
        with ExitStack() as held:
            try:
                if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
                    raise OSError(0, "it is not a writable file")
                if path.exists() and path.suffix != ".npz" and not zipfile.is_zipfile(path):
                    raise OSError(0, "it exists and is no checkpoint")
                path.parent.mkdir(parents=True, exist_ok=True)
                held.enter_context(hold_lock(path.with_name(f".{path.name}.lock")))
            except TimeoutError:
                raise ImagerecError(
                    f"Another run is training {path}. Wait for it, or choose another --out."
                ) from None
            except OSError as error:
                raise ImagerecError(
                    f"Cannot write {path}: {error.strerror}. Choose another --out."
                ) from None
            yield

    def write(self, path: Path, write: Callable[[IO[bytes]], object]) -> None:
        # The lock makes one fixed name safe, and the next run reuses what a killed one left.
        with replacing(path, path.with_name(f".{path.name}.part")) as file:
            if self.path.exists():  # The siblings of a private model are private too.
                shutil.copymode(self.path, file.name)
            write(file)

    def publish(self, checkpoint: Checkpoint) -> Path:
        """Replace the model, keeping the old one as `previous`."""

        def write_and_keep_old(file: IO[bytes]) -> None:
            checkpoint.write(file)
            file.flush()
            if self.path.exists():
                with open(self.path, "rb") as old:
                    self.write(self.previous, lambda copy: shutil.copyfileobj(old, copy))

        self.write(self.path, write_and_keep_old)
        self.unfinished.unlink(missing_ok=True)
        return self.path

    def reject(self, checkpoint: Checkpoint) -> Path:
        """Keep a model that missed a gate, out of the way of whatever reads `path`."""
        self.write(path := self._sibling("rejected"), checkpoint.write)
        self.unfinished.unlink(missing_ok=True)
        return path

    def set_unfinished_aside(self) -> Path:
        names = (self._sibling(f"resume.{number}") for number in itertools.count(1))
        return self.unfinished.rename(next(name for name in names if not name.exists()))

    def _sibling(self, role: str) -> Path:
        return self.path.parent / f"{self.path.name.removesuffix('.npz')}.{role}.npz"
