"""Checks on the files that a job is about to write, made before the job starts."""

from pathlib import Path

from imagerec.errors import ImagerecError, SettingsError
from imagerec.runtime.files import PathLike


def refuse_inside(data: PathLike, path: PathLike, option: str) -> None:
    if Path(path).resolve().is_relative_to(Path(data).resolve()):
        raise ImagerecError(
            f"{path} is inside the data folder {data}, where imagerec never writes."
            f" Choose another place with {option}."
        )


def output_path(path: PathLike, suffix: str, option: str, *inputs: PathLike | None) -> Path:
    """Refuse a name that would overwrite something else: a wrong suffix, or one of the inputs."""
    path = Path(path)
    if path.suffix.lower() != suffix:
        raise SettingsError(f"{option} takes a name that ends in {suffix}, not {path}.")
    for source in filter(None, inputs):
        if path.resolve() == Path(source).resolve():
            raise ImagerecError(f"{path} is an input. Choose another name with {option}.")
        refuse_inside(source, path, option)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
