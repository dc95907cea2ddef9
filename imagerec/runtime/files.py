"""Files that are whole or absent, and locks that die with their process."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, TypeAlias

from imagerec.errors import ImagerecError

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def replacing(path: PathLike, temporary: Path | None = None) -> Iterator[IO[bytes]]:
    """Write to a temporary file, which takes the place of `path` once it is all on disk."""
    path = Path(path)
    temporary = temporary or path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with open(temporary, "wb") as file:
            with suppress(FileNotFoundError):  # A private file stays private.
                temporary.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise ImagerecError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))  # File names need not be valid text.


@contextmanager
def hold_lock(path: Path, wait: float = 0.5) -> Iterator[None]:
    """Hold a lock file, or raise TimeoutError if another holder keeps it for `wait` seconds."""
    from filelock import FileLock

    with FileLock(path, timeout=wait, mode=0o600):
        try:
            yield
        finally:
            with suppress(OSError):
                path.unlink()
