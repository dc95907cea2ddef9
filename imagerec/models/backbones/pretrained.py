"""What the pretrained models share: published weights, and a head on their features."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path

import numpy as np

from imagerec.errors import SettingsError
from imagerec.models.backbones.weights import WEIGHTS_FILE, Release, Tensors
from imagerec.models.family import Design, Family, Task, default_epochs, power_of_two
from imagerec.models.mlp import ACTIVATIONS
from imagerec.nn.activations import Dropout
from imagerec.nn.dense import Dense
from imagerec.nn.layer import Layer
from imagerec.nn.network import Network
from imagerec.nn.normalisation import Standardise
from imagerec.nn.parameters import Parameter, fixed
from imagerec.runtime.backend import Array, Random
from imagerec.runtime.monitor import Monitor
from imagerec.settings.values import Settings

Copy = Callable[[Tensors], None]  # Gives some layers their published weights.


def start_at(parameter: Parameter, stored: Array) -> None:
    parameter.initialise = fixed(parameter.from_stored(stored))


class Pretrained(Family):
    """A published backbone under a head, which is linear unless `--hidden` gives it layers."""

    channels = 3

    release: Release

    @abstractmethod
    def backbone(
        self, inputs: Standardise, task: Task, settings: Settings, copies: list[Copy]
    ) -> list[Layer]:
        """Describe the layers from `inputs` to features, and add to `copies` what fills them."""

    @abstractmethod
    def fine_tuning_defaults(self, settings: Settings, task: Task) -> Settings: ...

    def defaults(self, settings: Settings, task: Task) -> Settings:
        settings = settings.with_defaults(hidden=())
        if not settings.hidden:
            settings.refuse_unused(["activation"], "there are no hidden layers")
        is_sgd = settings.optimizer == "sgd"
        settings = settings.with_defaults(lr=0.1 if is_sgd else 0.003)
        if settings.fine_tune:
            settings = settings.with_defaults(weight_decay=0.005 if is_sgd else 0.05)
            return self.fine_tuning_defaults(settings, task)
        settings.refuse_unused(["stages"], "--fine-tune is not set")
        settings = settings.with_defaults(batch_size=power_of_two(task.images / 8, 32, 512))
        steps, least = 300, 5
        if not settings.hidden:  # It starts from ridge regression, which regularises it enough.
            settings, steps, least = settings.with_defaults(label_smoothing=0.0), 40, 1
        epochs = default_epochs(settings, steps * settings.batch_size / task.images, least, steps)
        return settings.with_defaults(epochs=epochs)

    def defaults_with_unlabelled(self, settings: Settings, task: Task) -> Settings:
        if settings.fine_tune:
            raise SettingsError("--unlabelled needs a frozen backbone, so leave out --fine-tune.")
        return self.defaults(settings, task)

    def design(self, settings: Settings, task: Task) -> Design:
        inputs, last = Standardise(), Dense(task.classes)
        copies: list[Copy] = []
        layers = self.backbone(inputs, task, settings, copies)
        # Frozen features are standardised once they are known; see `training.probe`.
        layers += [] if settings.fine_tune else [Standardise()]
        for width in settings.hidden:
            layers += [Dense(width), ACTIVATIONS[settings.activation]()]
        layers += [Dropout(settings.dropout)] if settings.dropout else []

        def prepare(network: Network, sample: Array, random: Random) -> None:
            start_at(inputs.mean, 255 * np.array(self.release.mean))
            start_at(inputs.deviation, 255 * np.array(self.release.deviation))
            start_at(last.weight, np.zeros(last.weight.stored_shape))
            tensors = self.fetch_weights(settings, Monitor())
            for copy in copies:
                copy(tensors)

        return Design([*layers, last], prepare)

    def fetch_weights(self, settings: Settings, monitor: Monitor) -> Tensors:
        """Open the published weights, or raise `WeightsUnavailable`.

        A file given as `--weights` is the user's own choice, and need not match the checksum.
        """
        path = Path(settings.weights) if settings.weights else self.release.fetch(monitor)
        return Tensors(path / WEIGHTS_FILE if path.is_dir() else path, self.release.repository)
