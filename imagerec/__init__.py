"""Train an image classifier on a folder of images, with NumPy alone.

Names are imported on first use, so that each command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from imagerec.api.evaluation import Evaluation, evaluate
    from imagerec.api.inference import load
    from imagerec.api.monitor import Monitor
    from imagerec.api.prediction import Prediction, predict
    from imagerec.api.training import TrainResult, train
    from imagerec.checkpoint import Checkpoint
    from imagerec.errors import ImagerecError, SettingsError

__version__ = "0.1.0"
__all__ = [
    "Checkpoint",
    "Evaluation",
    "ImagerecError",
    "Monitor",
    "Prediction",
    "SettingsError",
    "TrainResult",
    "evaluate",
    "load",
    "predict",
    "train",
]

_HOMES = {
    "api.evaluation": ("Evaluation", "evaluate"),
    "api.inference": ("load",),
    "api.monitor": ("Monitor",),
    "api.prediction": ("Prediction", "predict"),
    "api.training": ("TrainResult", "train"),
    "checkpoint": ("Checkpoint",),
    "errors": ("ImagerecError", "SettingsError"),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"imagerec.{module}"), name)
    raise AttributeError(f"module 'imagerec' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
