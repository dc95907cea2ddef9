"""From the settings that a user gave to all of them, and to a network that fits this machine."""

import math
import os
from collections.abc import Sequence
from typing import Any

from imagerec.api import PathLike
from imagerec.checkpoint.format import Checkpoint
from imagerec.errors import ImagerecError, SettingsError
from imagerec.models.catalogue import family_of
from imagerec.models.classifier import Classifier
from imagerec.models.family import Design, Task
from imagerec.models.transfer import continuation, fine_tuning_defaults, on_top_of
from imagerec.nn.network import Network
from imagerec.runtime.limits import MAX_ACTIVATIONS
from imagerec.runtime.mpi import ALONE, Ranks
from imagerec.runtime.threads import available_memory
from imagerec.settings.declarations import (
    DECLARED,
    Settings,
    flag,
    overlay,
    read_settings,
    refuse_unused,
    settings_of,
)
from imagerec.training.optimizer import muon_matrices

# What trained weights settle for good.
INHERITED = [
    *("model", "hidden", "activation", "pca", "whiten"),
    *("width", "depth", "fine_patches", "components", "layers"),
    *("weights", "fine_tune", "stages", "dropout", "size", "color", "resize", "background"),
]
_SMALL_BYTES = 1 << 26  # Any machine has this much, so asking is not worth an import.


def gather(config: PathLike | Sequence[PathLike], settings: dict[str, Any]) -> dict[str, Any]:
    """Combine presets, files and single settings, in rising order of precedence."""
    if not config:
        return read_settings(settings)
    from imagerec.settings.presets import read_configs

    configs = [config] if isinstance(config, str | os.PathLike) else config
    return overlay(read_configs(configs), read_settings(settings))


def check_given(given: dict[str, Any], kind: str | None = None) -> None:
    """Refuse settings that are not for this `kind` of model; by default, the given classifier."""
    kind = kind or given.get("model", Settings.model)
    for name in given.keys() - settings_of(kind):
        models = " or ".join(DECLARED[name].metadata["models"])
        refuse_unused(given, [name], f"it is for {models}, not {kind}")


def inherit(given: dict[str, Any], earlier: Checkpoint) -> dict[str, Any]:
    """Add the earlier model's choices where the user made none, and refuse changes of its shape."""
    fixed = _fixed_by(earlier)
    for name in given.keys() & fixed.keys():
        theirs = fixed[name]
        if given[name] != (tuple(theirs or ()) if isinstance(given[name], tuple) else theirs):
            raise SettingsError(
                f"{flag(name)} cannot change with --init: the earlier model has {theirs}."
            )
    names = ["model", "seed"]
    if isinstance(earlier.model, Classifier):
        names += ["flip", "group", "optimizer"]
    kept = {name: earlier.settings.get(name) for name in names}
    return {name: value for name, value in kept.items() if value is not None} | given


def _fixed_by(earlier: Checkpoint) -> dict[str, Any]:
    # A setting that is newer than the checkpoint had its declared default.
    fixed = {name: earlier.settings.get(name, DECLARED[name].default) for name in INHERITED}
    if not isinstance(earlier.model, Classifier):
        fixed.pop("dropout", None)  # The classifier's own choice.
        fixed["activation"] = (
            "relu" if earlier.settings["method"] in ("autoencoder", "vae") else "sigmoid"
        )
    return fixed


def resolve(given: dict[str, Any], task: Task, earlier: Checkpoint | None) -> Settings:
    family, fixed = family_of(Settings(**given).kind), _fixed_by(earlier) if earlier else {}
    # The defaults depend on these two, so they count as given even when they are inherited.
    known = given | {name: fixed[name] for name in ("fine_tune", "pca") if name in fixed}
    refines = earlier and not isinstance(earlier.model, Classifier)
    defaults = family.defaults(task, {"optimizer": "adamw"} | known if refines else known)
    if task.unlabelled:
        defaults |= family.defaults_with_unlabelled(task, known)
    if refines:
        gentle = fine_tuning_defaults(task, given)
        defaults |= (
            {name: gentle[name] for name in ("lr", "weight_decay")} if task.unlabelled else gentle
        )
    return Settings(**defaults | given | fixed)


def plan_network(
    settings: Settings, task: Task, earlier: Checkpoint | None, ranks: Ranks = ALONE
) -> tuple[Network, Design]:
    """Build the network without allocating it, and refuse one that would not fit in memory."""
    try:
        if earlier is None:
            design = family_of(settings.kind).design(task, settings)
        elif isinstance(earlier.model, Classifier):
            design = continuation(earlier.model, task.classes)
        else:
            design = on_top_of(earlier.model, len(task.classes), settings.dropout)
        network = Network(design.layers, task.shape)
    except ValueError as error:
        size = f"{task.shape[1]}×{task.shape[0]}"
        raise ImagerecError(f"The network cannot be built for {size} images: {error}.") from None
    if settings.optimizer == "muon" and not muon_matrices(network):
        raise SettingsError(
            "--optimizer muon is for convolutions and an MLP's hidden layers, and this network"
            " trains none."
        )

    batch_size = min(settings.batch_size, task.images + task.unlabelled)
    shards = math.ceil(batch_size / settings.shard_size)
    own_shards = math.ceil(shards / ranks.count)
    weights = sum(parameter.size for parameter in network.parameters)
    # The optimizer's two sums, the best weights, and for each shard a gradient and a temporary.
    needed = 4 * (weights + (3 + 2 * own_shards) * network.size)
    needed += 8 * (batch_size * own_shards // shards) * network.activations_of(network.body)
    needed *= ranks.neighbours.on_host
    too_deep = network.activations > MAX_ACTIVATIONS
    if too_deep or (needed > _SMALL_BYTES and needed > available_memory()):
        raise ImagerecError(
            f"Training this network of {weights:,} weights needs about {needed / 1e9:,.1f} GB, and"
            f" {available_memory() / 1e9:.1f} GB is available."
            " Use a smaller network, --size or --batch-size."
        )
    return network, design
