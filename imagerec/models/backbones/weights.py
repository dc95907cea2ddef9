"""Published weights: where they lie on the Hugging Face hub, and how they are fetched and read."""

import errno
import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from imagerec.errors import ImagerecError, WeightsUnavailable
from imagerec.nn.parameters import Shape
from imagerec.runtime.backend import Array
from imagerec.runtime.monitor import Monitor

WEIGHTS_FILE = "model.safetensors"
PATIENCE = 4.0  # Seconds to wait for the hub's first answer.


@dataclass(frozen=True)
class Release:
    """One version of a network's weights, and the pixel statistics that it was trained with."""

    repository: str
    revision: str
    sha256: str
    size: int  # In bytes.
    mean: tuple[float, float, float] = (0.485, 0.456, 0.406)  # ImageNet's, for pixels from 0 to 1.
    deviation: tuple[float, float, float] = (0.229, 0.224, 0.225)

    def fetch(self, monitor: Monitor) -> Path:
        """Return the file in the hub client's cache. Download it if it is missing or damaged."""
        from huggingface_hub import try_to_load_from_cache

        cached = try_to_load_from_cache(self.repository, WEIGHTS_FILE, revision=self.revision)
        if isinstance(cached, str) and self._matches(cached):
            return Path(cached)
        path = self._download(monitor, replace=isinstance(cached, str))
        if not self._matches(path):
            raise self._unavailable("the file that arrived has the wrong checksum", "Try again")
        return Path(path)

    def _matches(self, path: str) -> bool:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest() == self.sha256

    def _download(self, monitor: Monitor, replace: bool) -> str:
        from huggingface_hub import constants, hf_hub_download, hf_hub_url

        if constants.HF_HUB_OFFLINE:
            raise self._unavailable("offline mode is on", "Unset HF_HUB_OFFLINE")
        try:
            _reach(hf_hub_url(self.repository, WEIGHTS_FILE, revision=self.revision))
            monitor.note(f"Downloading {self.repository} ({self.size / 1e6:.0f} MB), once only.")
            return hf_hub_download(
                self.repository,
                WEIGHTS_FILE,
                revision=self.revision,
                token=False,  # The weights are public, so the user's token stays at home.
                force_download=replace,
                tqdm_class=_progress_bar(monitor, self.size),
            )
        except Exception as error:  # The hub's client passes on its HTTP library's exceptions.
            cause = str(error).strip().partition("\n")[0].partition(". ")[0].rstrip(".")
            is_local = getattr(error, "errno", None) in (errno.EACCES, errno.ENOSPC, errno.EROFS)
            fix = "Set HF_HOME to a writable folder" if is_local else "Check the connection"
            raise self._unavailable(cause or type(error).__name__, fix) from None

    def _unavailable(self, cause: str, fix: str) -> WeightsUnavailable:
        return WeightsUnavailable(
            f"Cannot download {self.repository}: {cause}. {fix}, or fetch {WEIGHTS_FILE} from"
            f" https://huggingface.co/{self.repository} elsewhere and pass it as --weights."
        )


def _reach(url: str) -> None:
    """Ask the hub about the file, and fail if no answer comes soon.

    A download would retry for minutes first. The question has its own thread, because the client's
    timeout does not cover looking up the host's name.
    """
    from concurrent.futures import Future
    from threading import Thread

    from huggingface_hub import get_hf_file_metadata

    answer: Future[object] = Future()

    def ask() -> None:
        try:
            answer.set_result(get_hf_file_metadata(url, token=False, timeout=2 * PATIENCE))
        except Exception as error:
            answer.set_exception(error)

    Thread(target=ask, daemon=True).start()
    try:
        answer.result(PATIENCE)
    except TimeoutError:
        raise TimeoutError(f"the hub did not answer within {PATIENCE:g} seconds") from None


def _progress_bar(monitor: Monitor, size: int) -> Any:
    """Return a progress bar class for the hub's client that only tells the monitor."""
    from huggingface_hub.utils.tqdm import tqdm

    class Bar(tqdm):
        furthest = 0.0  # The client may keep one bar for bytes received and one for bytes written.

        def __init__(self, **options: Any) -> None:
            super().__init__(**options | {"disable": True})  # type: ignore[no-untyped-call]

        def update(self, n: float | None = 1) -> None:
            self.n += n or 0
            Bar.furthest = min(size, max(Bar.furthest, self.n))
            monitor.progress("Downloading", Bar.furthest, size)

    return Bar


class Tensors:
    """The arrays of a safetensors file, each checked as it is taken."""

    def __init__(self, path: Path, repository: str) -> None:
        from safetensors import SafetensorError, safe_open

        self.path, self._repository = path, repository
        if not path.is_file():
            raise self._refusal("it does not exist")
        try:
            self._file: Any = safe_open(path, "numpy")
        except (SafetensorError, OSError) as error:
            raise self._refusal(f"it is not a whole safetensors file ({error})") from None

    def __call__(self, name: str, shape: Shape) -> Array:
        """A size of -1 in `shape` accepts any size."""
        if name not in self._file.keys():  # noqa: SIM118  # It is no dictionary.
            raise self._refusal(f"it has no array {name}")
        if (kind := self._file.get_slice(name).get_dtype()) not in ("F16", "F32", "F64"):
            raise self._refusal(f"{name} is of the type {kind}, which NumPy cannot compute with")
        array: Array = self._file.get_tensor(name)
        sizes = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(want not in (-1, have) for want, have in sizes):
            raise self._refusal(f"{name} has shape {array.shape}, not {shape}")
        return array.astype(np.float32, copy=False)

    def _refusal(self, reason: str) -> ImagerecError:
        return ImagerecError(
            f"Cannot use the weights in {self.path}: {reason}. --weights takes the {WEIGHTS_FILE}"
            f" of {self._repository}, or a folder that has it."
        )
