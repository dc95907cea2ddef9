"""What each kind of model provides."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from imagerec.errors import SettingsError
from imagerec.nn.layer import Layer
from imagerec.nn.network import Network
from imagerec.nn.normalisation import Standardise
from imagerec.runtime.backend import Array, Random
from imagerec.settings.values import Settings


class Task(NamedTuple):
    """What a model's defaults and layers may depend on."""

    images: int  # Those that it trains on, with labels if it is a classifier.
    classes: int
    shape: tuple[int, int, int]  # (height, width, channels)
    unlabelled: int = 0  # Further images, which have no label.


class Design(NamedTuple):
    """A network from images to logits, which starts with a `Frozen` stem.

    Once the layers are built, `prepare` sets their starting weights from a sample of the training
    images, or from a file.
    """

    layers: list[Layer]
    prepare: Callable[[Network, Array, Random], None]


class Family(ABC):
    """A kind of model: its defaults for a task, and its layers."""

    size_range: tuple[int, int]  # The least and the greatest input side that it takes by default.
    channels: int | None = None  # If it takes only one kind of input.

    @property
    def global_features(self) -> slice:
        """The entries of the model's features that describe the image as a whole."""
        return slice(None)

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """Adjust a size that follows from the data to one that suits the network."""
        return width, height

    @abstractmethod
    def defaults(self, settings: Settings, task: Task) -> Settings:
        """Fill in the settings that adapt, and refuse given ones that would have no effect."""

    def defaults_with_unlabelled(self, settings: Settings, task: Task) -> Settings:
        """Do the same for a run that also learns from unlabelled images."""
        raise SettingsError("--unlabelled is not for this model.")

    @abstractmethod
    def design(self, settings: Settings, task: Task) -> Design: ...


def default_epochs(settings: Settings, usual: float, least: int, most: int) -> int:
    """Return the usual number of epochs, within limits, times the effort."""
    return max(1, round(max(least, min(most, usual)) * settings.effort))


def power_of_two(value: float, least: int, most: int) -> int:
    """Round down to a power of two within limits."""
    return max(least, min(most, 2 ** int(value).bit_length() >> 1))


def fit_standardisation(layer: Standardise, sample: Array) -> None:
    channels = np.ascontiguousarray(sample[:500].reshape(-1, sample.shape[-1]).T, np.float32)
    deviation = channels.std(axis=1)
    # A channel that is flat in the sample must not be blown up when it is not flat later.
    floor = 0.05 * deviation.max() or 1
    layer.mean.value, layer.deviation.value = channels.mean(axis=1), deviation.clip(floor)
