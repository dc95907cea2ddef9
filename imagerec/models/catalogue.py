"""The model families, by the names that `--model` takes."""

from imagerec.models.family import Family
from imagerec.models.mlp import Mlp

FAMILIES: dict[str, Family] = {"mlp": Mlp()}
