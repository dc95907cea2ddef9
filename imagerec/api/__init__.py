"""The jobs behind the commands. `imagerec` exports their public names."""

from imagerec.runtime.files import PathLike as PathLike

DEFAULT_CHECKPOINT = "model.npz"
DEFAULT_GENERATOR = "pre.npz"
