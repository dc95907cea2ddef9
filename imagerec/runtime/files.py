"""Files that are whole or absent, and locks that die with their process."""

import errno
import io
import itertools
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from imagerec.errors import ImagerecError

type PathLike = str | os.PathLike[str]

WRITER_SECONDS = 2.0  # How long a named pipe may stay without a writer.
# Without O_NONBLOCK, opening a named pipe would wait for a writer for ever.
READ_ONLY = os.O_RDONLY | getattr(os, "O_BINARY", 0) | getattr(os, "O_NONBLOCK", 0)


@contextmanager
def reading(path: PathLike) -> Iterator[IO[bytes]]:
    """Open a file that the user named, which may be a pipe."""
    descriptor = os.open(path, READ_ONLY)
    try:
        yield stream_of(descriptor)
    finally:
        os.close(descriptor)


def read_bytes(path: PathLike) -> bytes:
    with reading(path) as file:
        return file.read()


def stream_of(descriptor: int) -> IO[bytes]:
    """Read a `READ_ONLY` descriptor, however slowly a writer fills it. It stays the caller's."""
    is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
    if os.name == "posix":
        if is_pipe:
            import select

            select.select([descriptor], [], [], WRITER_SECONDS)
        os.set_blocking(descriptor, True)
    stream = io.BufferedReader(io.FileIO(descriptor, closefd=False))
    if is_pipe and not stream.peek(1):
        raise OSError(errno.ENXIO, "A pipe that nothing wrote to")
    return stream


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
    except BaseException as error:
        with suppress(OSError):
            temporary.unlink()
        if isinstance(error, OSError):
            raise ImagerecError(f"Cannot write {path}: {error.strerror}.") from None
        raise
    try:
        temporary.replace(path)
    except OSError as error:  # As on Windows, while another program has the file open.
        raise ImagerecError(
            f"Cannot replace {path}: {error.strerror}. Its new contents are kept in"
            f" {_keep_beside(path, temporary)}. Rename that file once {path.name} is free."
        ) from None


def _keep_beside(path: Path, temporary: Path) -> Path:
    """Give a finished file a visible name that is free, such as `model.new.1.npz`."""
    names = (path.with_stem(f"{path.stem}.new.{number}") for number in itertools.count(1))
    try:
        return temporary.rename(next(name for name in names if not os.path.lexists(name)))
    except OSError:
        return temporary


def start_of(path: PathLike, size: int = 1024) -> bytes:
    """Return a file's first bytes, or none if it is not a readable, regular file."""
    if os.path.isfile(path):
        with suppress(OSError), open(path, "rb") as file:
            return file.read(size)
    return b""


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
