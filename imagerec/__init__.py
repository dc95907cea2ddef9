"""Train an image classifier on a folder of images, with NumPy alone.

Names are imported on first use, so that each command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `x as x` marks each name as exported.
    from imagerec.api.checking import check as check
    from imagerec.api.embedding import embed as embed
    from imagerec.api.evaluation import evaluate as evaluate
    from imagerec.api.explaining import explain as explain
    from imagerec.api.exporting import export as export
    from imagerec.api.generating import evaluate_generator as evaluate_generator
    from imagerec.api.generating import sample as sample
    from imagerec.api.inference import load as load
    from imagerec.api.inspecting import draw_filters as draw_filters
    from imagerec.api.inspecting import inspect as inspect
    from imagerec.api.monitor import Monitor as Monitor
    from imagerec.api.prediction import Prediction as Prediction
    from imagerec.api.prediction import predict as predict
    from imagerec.api.pretraining import pretrain as pretrain
    from imagerec.api.training import TrainResult as TrainResult
    from imagerec.api.training import train as train
    from imagerec.checkpoint import Checkpoint as Checkpoint
    from imagerec.errors import ImagerecError as ImagerecError
    from imagerec.errors import SettingsError as SettingsError
    from imagerec.report.audit import Audit as Audit
    from imagerec.report.evaluation import Evaluation as Evaluation

__version__ = "0.2.0"

_HOMES = {
    "api.checking": ("check",),
    "api.embedding": ("embed",),
    "api.evaluation": ("evaluate",),
    "api.explaining": ("explain",),
    "api.exporting": ("export",),
    "api.generating": ("evaluate_generator", "sample"),
    "api.inference": ("load",),
    "api.inspecting": ("draw_filters", "inspect"),
    "api.monitor": ("Monitor",),
    "api.prediction": ("Prediction", "predict"),
    "api.pretraining": ("pretrain",),
    "api.training": ("TrainResult", "train"),
    "checkpoint": ("Checkpoint",),
    "errors": ("ImagerecError", "SettingsError"),
    "report.audit": ("Audit",),
    "report.evaluation": ("Evaluation",),
}


def __getattr__(name: str) -> object:
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"imagerec.{module}"), name)
    raise AttributeError(f"module 'imagerec' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [*(name for names in _HOMES.values() for name in names), "__version__"]
