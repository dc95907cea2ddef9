"""The files of a training run, written so that a kill or a full disk loses nothing."""

import itertools
import os
import shutil
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

from imagerec.checkpoint.format import Checkpoint
from imagerec.errors import ImagerecError
from imagerec.outputs import ownership
from imagerec.outputs.purposes import CLASSIFIER, EARLIER_MODEL, UNFINISHED_RUN, Purpose
from imagerec.runtime.files import PathLike, hold_lock, replacing
from imagerec.settings.declarations import PRETRAINED


class RunFiles:
    """For `model.npz` the others are `model.prev.npz`, `model.resume.npz`, `model.rejected.npz`.

    `inputs` are the files and folders that the run reads. Of several ranks, only the first may
    use the methods.
    """

    def __init__(
        self,
        path: PathLike,
        purpose: Purpose = CLASSIFIER,
        overwrite: bool = False,
        inputs: Iterable[object] = (),
    ) -> None:
        self.path = Path(os.path.realpath(path) if os.path.islink(path) else path)
        self.purpose, self.overwrite = purpose, overwrite
        self.inputs = ownership.paths_among(inputs)
        self.previous, self.rejected = map(self._sparing_inputs, ("prev", "rejected"))
        self.unfinished = self._sibling("resume")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Fail now if a file may not be written, or if another run is writing it."""
        path = self.path
        # A model that the run reads may be replaced, since it is kept as `previous`.
        protected = [one for one in self.inputs if not _is_whole_model(one)]
        ownership.output_path(path, self.purpose, "--out", self.overwrite, protected)
        for sibling in (self.previous, self.rejected):
            ownership.refuse_foreign(sibling, EARLIER_MODEL, "--out", self.overwrite)
        ownership.refuse_foreign(self.unfinished, UNFINISHED_RUN, "--out", self.overwrite)
        with ExitStack() as held:
            try:
                held.enter_context(hold_lock(path.with_name(f".{path.name}.lock")))
            except TimeoutError:
                raise ImagerecError(
                    f"Another run is training {path}. Wait for it, or choose another --out."
                ) from None
            except OSError as error:
                raise ownership.unwritable(path, error.strerror, "--out") from None
            yield

    def write(self, path: Path, write: Callable[[IO[bytes]], object]) -> None:
        with self._replacing(path) as file:
            write(file)

    def publish(self, checkpoint: Checkpoint) -> Path:
        """Replace the model, keeping the old one as `previous`."""
        with self._replacing(self.path) as file:
            checkpoint.write(file)
            file.flush()  # A full disk shows now, before the earlier backup is replaced.
            try:
                self._back_up()
            except ImagerecError as error:
                self.write(kept := self._numbered("new"), checkpoint.write)
                raise ImagerecError(*error.args, f"The finished model is kept in {kept}.") from None
        self.unfinished.unlink(missing_ok=True)
        return self.path

    def reject(self, checkpoint: Checkpoint) -> Path:
        """Keep a model that missed a gate, out of the way of whatever reads `path`."""
        self.write(self.rejected, checkpoint.write)
        self.unfinished.unlink(missing_ok=True)
        return self.rejected

    def holds_pretrained_model(self) -> bool:
        with suppress(ImagerecError):  # There is no model, or it is damaged.
            return Checkpoint.read(self.path).settings.get("model") in PRETRAINED
        return False

    def set_unfinished_aside(self) -> Path:
        return self.unfinished.rename(self._numbered("resume"))

    def _back_up(self) -> None:
        if _is_whole_model(self.path):
            with self._replacing(self.previous) as copy, open(self.path, "rb") as old:
                shutil.copyfileobj(old, copy)

    @contextmanager
    def _replacing(self, path: Path) -> Iterator[IO[bytes]]:
        # The lock makes one fixed name safe, and the next run reuses what a killed one left.
        with replacing(path, path.with_name(f".{path.name}.part")) as file:
            if self.path.exists():  # The siblings of a private model are private too.
                shutil.copymode(self.path, file.name)
            yield file

    def _sparing_inputs(self, role: str) -> Path:
        usual = self._sibling(role)
        return self._numbered(role) if ownership.is_among(usual, self.inputs) else usual

    def _numbered(self, role: str) -> Path:
        names = (self._sibling(f"{role}.{number}") for number in itertools.count(1))
        return next(name for name in names if not os.path.lexists(name))

    def _sibling(self, role: str) -> Path:
        return self.path.parent / f"{self.path.name.removesuffix('.npz')}.{role}.npz"


def _is_whole_model(path: Path) -> bool:
    """Only such a file is worth the place of the earlier backup."""
    if not (os.path.isfile(path) and EARLIER_MODEL.owns(path)):
        return False
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except Exception:  # zipfile and zlib each have exceptions of their own.
        return False
