"""Optional dependencies, and what to say when they are missing."""

from importlib.util import find_spec

from imagerec.errors import ImagerecError

_PACKAGES = {
    "report": ("matplotlib",),
    "mpi": ("mpi4py",),
}


def is_installed(extra: str) -> bool:
    return all(map(find_spec, _PACKAGES[extra]))


def install_command(extra: str) -> str:
    return "pip install " + " ".join(_PACKAGES[extra])


def require(extra: str, purpose: str) -> None:
    if not is_installed(extra):
        raise ImagerecError(f"{purpose} needs the extra '{extra}': {install_command(extra)}")
