"""The settings that a run with `--init` takes from the earlier model."""

from imagerec.checkpoint.format import Checkpoint
from imagerec.errors import SettingsError, some_of
from imagerec.models.classifier import Classifier
from imagerec.nn.parameters import fingerprint
from imagerec.runtime.job import JobContext
from imagerec.settings.kinds import flag
from imagerec.settings.values import Settings
from imagerec.training.inventory import Inventory

# Settings that `--init` cannot change, because the trained weights depend on them.
_UNCHANGEABLE = (
    *("model", "hidden", "activation", "pca", "whiten"),
    *("width", "depth", "fine_patches", "components", "layers"),
    *("weights", "fine_tune", "stages", "size", "color", "resize", "background"),
)
_CARRIED_OVER = (
    "seed",
    "flip",
    "rotate",
    "group",
    "optimizer",
)  # From a classifier, unless given anew.


def inherit(
    settings: Settings, initial: Checkpoint, inventory: Inventory, job: JobContext
) -> Settings:
    job.require_same(lambda: fingerprint(initial.model.network.parameters), "--init weights")
    earlier = Settings.stored(initial.settings)
    unchangeable = earlier.as_dict(_UNCHANGEABLE)
    if isinstance(initial.model, Classifier):
        unchangeable["dropout"] = earlier.dropout
        carried_over = earlier.as_dict(_CARRIED_OVER)
        if dropped := sorted({*initial.model.classes} - {*inventory.classes}):
            job.monitor.note(f"Dropping the classes that the new data lacks: {some_of(dropped)}.")
    else:
        unchangeable["model"] = "mlp"
        unchangeable["activation"] = (
            "relu" if earlier.method in ("autoencoder", "vae") else "sigmoid"
        )
        carried_over = {"seed": earlier.seed, "optimizer": "adamw"}
    for name in sorted(settings.given & unchangeable.keys()):
        if getattr(settings, name) != unchangeable[name]:
            theirs = f"the earlier model has {unchangeable[name]}"
            raise SettingsError(f"{flag(name)} cannot change with --init: {theirs}.")
    return settings.inheriting(**unchangeable, **carried_over)
