"""Starting a classifier from a trained one, or from a model of unlabelled images."""

from typing import TYPE_CHECKING, cast

from imagerec.models.classifier import Classifier
from imagerec.models.family import Design, Task, default_epochs, power_of_two
from imagerec.models.model import Model
from imagerec.nn.activations import Dropout
from imagerec.nn.dense import Dense
from imagerec.nn.description import describe, parse
from imagerec.nn.network import Network
from imagerec.nn.parameters import Initialiser, Shape, fixed
from imagerec.runtime.backend import Array, Random
from imagerec.settings.values import Settings

if TYPE_CHECKING:
    from imagerec.models.generator import Generator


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


def refining_defaults(settings: Settings, task: Task) -> Settings:
    """Take small steps, so that what was learned without labels is refined and not erased."""
    settings = settings.with_defaults(
        lr=0.1 if settings.optimizer == "sgd" else 0.003, weight_decay=0.0
    )
    if task.unlabelled:
        return settings
    settings = settings.with_defaults(batch_size=power_of_two(task.images / 24, 32, 256))
    return settings.with_defaults(
        epochs=default_epochs(settings, 25 * (60_000 / task.images) ** 0.35, 5, 100),
        shard_size=max(64, settings.batch_size // 2),
        dropout=0.1,
        shift=0.04,
    )


def on_top_of(earlier: Model, classes: int, dropout: float) -> Design:
    """Put a new last layer on the features, which become ordinary dense layers if they can."""
    stem, generative = parse(describe(earlier.network.layers))
    plain = cast("Generator", earlier).layer.as_plain_layers()
    starts = [parameter.value for parameter in earlier.network.parameters]
    parts = [[generative]]
    if plain:
        starts[2:] = [array for weight, bias, _ in plain for array in (weight, bias)]
        parts = [[Dense(len(bias)), *parse(describe([after]))] for _, bias, after in plain]
    layers = [stem]
    parts.append([Dense(classes)])
    for part in parts:
        layers += [Dropout(dropout), *part] if dropout else part

    def prepare(network: Network, sample: Array, random: Random) -> None:
        for parameter, start in zip(network.parameters, starts, strict=False):
            parameter.initialise = fixed(start)

    return Design(layers, prepare)
