"""The model families, by the names that `--model` takes."""

from imagerec.models.backbones.dino import Dino
from imagerec.models.backbones.resnet import ResNet
from imagerec.models.cnn import Cnn
from imagerec.models.family import Family
from imagerec.models.mlp import Mlp

FAMILIES: dict[str, Family] = {
    "mlp": Mlp(),
    "cnn": Cnn(),
    "resnet18": ResNet("timm/resnet18.a1_in1k", (2, 2, 2, 2), has_bottlenecks=False),
    "resnet50": ResNet("timm/resnet50.a1_in1k", (3, 4, 6, 3), has_bottlenecks=True),
    "dinov2-small": Dino("facebook/dinov2-small", width=384, blocks=12, heads=6),
}


def family_of(kind: str) -> Family:
    """Find a model or a method of `pretrain`, whose layers are imported only then."""
    if kind in FAMILIES:
        return FAMILIES[kind]
    from imagerec.models.generative import METHODS

    return METHODS[kind]
