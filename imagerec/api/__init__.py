"""A function for each command, named as in `cli/`. `imagerec` exports the public names."""

DEFAULT_CHECKPOINT = "model.npz"
DEFAULT_GENERATOR = "pre.npz"
