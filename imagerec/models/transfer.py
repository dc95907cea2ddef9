"""Starting from a trained classifier, for the same classes or others."""

from imagerec.backend import Array, Random
from imagerec.models.classifier import Classifier
from imagerec.models.family import Design
from imagerec.nn.dense import Dense
from imagerec.nn.description import describe, parse
from imagerec.nn.network import Network
from imagerec.nn.parameters import Initialiser, Shape, fixed


def continuation(earlier: Classifier, classes: list[str]) -> Design:
    """Start from the earlier weights. Those of the last layer are matched by class name."""
    head = Dense(len(classes))
    layers = [*parse(describe(earlier.network.layers[:-1])), head]
    shared = [name for name in classes if name in earlier.classes]
    old_places = [earlier.classes.index(name) for name in shared]
    new_places = [classes.index(name) for name in shared]

    def with_old_columns(fresh: Initialiser, old: Array) -> Initialiser:
        def initialise(random: Random, shape: Shape) -> Array:
            value = fresh(random, shape)
            value[..., new_places] = old[..., old_places]
            return value

        return initialise

    def prepare(network: Network, sample: Array, random: Random) -> None:
        for new, old in zip(network.parameters, earlier.network.parameters, strict=True):
            is_head = new in (head.weight, head.bias)
            new.initialise = (
                with_old_columns(new.initialise, old.value) if is_head else fixed(old.value)
            )

    return Design(layers, prepare)
