"""The model families, by the names that `--model` takes."""

from imagerec.models.backbones.published import BACKBONES
from imagerec.models.cnn import Cnn
from imagerec.models.family import Family
from imagerec.models.mlp import Mlp

FAMILIES: dict[str, Family] = {"mlp": Mlp(), "cnn": Cnn(), **BACKBONES}


def family_of(kind: str) -> Family:
    """Find a model or a method of `pretrain`, whose layers are imported only then."""
    if kind in FAMILIES:
        return FAMILIES[kind]
    from imagerec.models.generative import METHODS

    return METHODS[kind]
