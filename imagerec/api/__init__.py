"""The jobs behind the commands. `imagerec` exports their public names."""

import os
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]
DEFAULT_CHECKPOINT = "model.npz"
DEFAULT_GENERATOR = "pre.npz"
