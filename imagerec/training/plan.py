"""The plan of a run: every choice, made from the user's settings and a survey of the images."""

import math
from dataclasses import dataclass, fields, replace

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.augment import Augmentation
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.splits.assignment import default_fraction
from imagerec.errors import ImagerecError, SettingsError
from imagerec.inference.seen import SeenImages
from imagerec.models.catalogue import family_of
from imagerec.models.classifier import Classifier
from imagerec.models.family import Design, Task
from imagerec.models.heads.head import Head
from imagerec.models.transfer import continuation, on_top_of, refining_defaults
from imagerec.nn.network import Network
from imagerec.runtime.job import JobContext
from imagerec.runtime.limits import MAX_ACTIVATIONS
from imagerec.settings.declarations import PRETRAINED
from imagerec.settings.values import Settings
from imagerec.training.inventory import Inventory
from imagerec.training.optimizer import muon_matrices

_SMALL_BYTES = 1 << 26  # Any machine has this much memory, so asking is not worth an import.


@dataclass(frozen=True)
class Plan:
    settings: Settings  # With every default filled in.
    task: Task
    head: Head  # It has no classes in a run of `pretrain`.
    preprocessing: Preprocessing
    has_validation: bool  # Are there validation images, whether held out or the data's own?
    safe_lr: float  # The default learning rate, which the guard falls back to.
    initial: Checkpoint | None = None  # The model of `--init`.
    warning: str | None = None  # Says why this is not the model that `auto` wanted.

    @property
    def augmentation(self) -> Augmentation:
        return Augmentation(**self.settings.as_dict(one.name for one in fields(Augmentation)))

    @property
    def is_probe(self) -> bool:
        return _is_probe(self.settings)

    @property
    def scores_out_of_fold(self) -> bool:
        """A probe is so quick to cross-validate that, by default, it holds nothing out."""
        asked_for_none = "val_fraction" in self.settings.given
        return self.is_probe and not (self.has_validation or asked_for_none)

    @property
    def global_features(self) -> slice:
        return family_of(self.settings.kind).global_features

    @property
    def seen_before(self) -> SeenImages:
        """What the model of `--init` has seen, and so cannot be validated on."""
        return SeenImages.by(self.initial) if self.initial else SeenImages.none()

    def classifier(self, network: Network) -> Classifier:
        return Classifier(network, self.head, self.settings.flip, self.settings.rotate)

    def design(self) -> Design:
        """Return fresh layers, and the way to their starting weights."""
        if self.initial is None:
            return family_of(self.settings.kind).design(self.settings, self.task)
        if isinstance(self.initial.model, Classifier):
            return continuation(self.initial.model, self.head.classes)
        return on_top_of(self.initial.model, self.task.classes, self.settings.dropout)


def make_plan(
    settings: Settings,
    inventory: Inventory,
    preprocessing: Preprocessing,
    job: JobContext,
    initial: Checkpoint | None = None,
) -> Plan:
    """Resolve the settings, and refuse a network that cannot work before any long wait."""
    settings.refuse_other_models_settings(settings.kind)
    if family_of(settings.kind).channels and settings.color == "grey":
        raise SettingsError("Pretrained networks take --color rgb. Grey images work with it.")
    settings = replace(
        settings,
        size=(preprocessing.width, preprocessing.height),
        color="grey" if preprocessing.channels == 1 else "rgb",
        background=preprocessing.background,
        multi_label=inventory.train.tags is not None,
        val_fraction=_val_fraction(settings, inventory),
    )
    images = max(1, round(len(inventory.train.paths) * (1 - settings.val_fraction)))
    unlabelled = len(inventory.unlabelled.paths) if inventory.unlabelled else 0
    task = Task(images, len(inventory.classes), preprocessing.shape, unlabelled)
    plan = Plan(
        _with_defaults(settings, task, initial),
        task,
        inventory.head,
        preprocessing,
        has_validation=bool(inventory.validation or settings.val_fraction),
        safe_lr=_with_defaults(settings.without("lr"), task, initial).lr,
        initial=initial,
    )
    _check_network(plan, job)
    return plan


def _val_fraction(settings: Settings, inventory: Inventory) -> float:
    if inventory.validation:
        settings.refuse_unused(["val_fraction"], "the data has its own validation images")
        return 0.0
    if settings.is_fixed("val_fraction"):
        return settings.val_fraction
    if _is_probe(settings) and not settings.patience:
        return 0.0
    return default_fraction(len(inventory.train.paths))


def _is_probe(settings: Settings) -> bool:
    """Is this a small network on the features of a frozen backbone?"""
    return settings.kind in PRETRAINED and not settings.fine_tune


def _with_defaults(settings: Settings, task: Task, initial: Checkpoint | None) -> Settings:
    family = family_of(settings.kind)
    defaults = family.defaults_with_unlabelled if task.unlabelled else family.defaults
    if initial and not isinstance(initial.model, Classifier):
        return refining_defaults(defaults(settings, task), task)
    return defaults(settings, task)


def _check_network(plan: Plan, job: JobContext) -> None:
    """Work out the layers' shapes, which allocates nothing."""
    settings, task = plan.settings, plan.task
    try:
        network = Network(plan.design().layers, task.shape)
    except ValueError as error:
        size, cause = f"{task.shape[1]}×{task.shape[0]}", str(error).rstrip(".")
        raise ImagerecError(f"The network cannot be built for {size} images: {cause}.") from None
    if settings.optimizer == "muon" and not muon_matrices(network):
        raise SettingsError(
            "--optimizer muon is for convolutions and an MLP's hidden layers, and this network"
            " trains none."
        )

    batch_size = min(settings.batch_size, task.images + task.unlabelled)
    shards = math.ceil(batch_size / settings.shard_size)
    own_shards = math.ceil(shards / job.processes)
    weights = sum(parameter.size for parameter in network.parameters)
    # The optimizer's two sums, the best weights, and for each shard a gradient and a temporary.
    needed = 4 * (weights + (3 + 2 * own_shards) * network.size)
    needed += 8 * (batch_size * own_shards // shards) * network.activations_of(network.body)
    too_deep = network.activations > MAX_ACTIVATIONS
    if too_deep or (needed > _SMALL_BYTES and needed > job.available_memory()):
        raise ImagerecError(
            f"Training this network of {weights:,} weights needs about {needed / 1e9:,.1f} GB, and"
            f" {job.available_memory() / 1e9:.1f} GB is available."
            " Use a smaller network, --size or --batch-size."
        )
