"""Train an image classifier on a folder of images, with NumPy alone.

Names are imported on first use, so that each command loads only what it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # `x as x` marks each name as exported.
    from imagerec.api.check import check as check
    from imagerec.api.embed import embed as embed
    from imagerec.api.evaluate import evaluate as evaluate
    from imagerec.api.explain import explain as explain
    from imagerec.api.export import export as export
    from imagerec.api.inspect import draw_filters as draw_filters
    from imagerec.api.inspect import inspect as inspect
    from imagerec.api.predict import Prediction as Prediction
    from imagerec.api.predict import predict as predict
    from imagerec.api.pretrain import pretrain as pretrain
    from imagerec.api.sample import evaluate_generator as evaluate_generator
    from imagerec.api.sample import sample as sample
    from imagerec.api.train import TrainResult as TrainResult
    from imagerec.api.train import train as train
    from imagerec.checkpoint.format import Checkpoint as Checkpoint
    from imagerec.errors import ImagerecError as ImagerecError
    from imagerec.errors import SettingsError as SettingsError
    from imagerec.inference.predictor import load as load
    from imagerec.report.audit import Audit as Audit
    from imagerec.report.evaluation import Evaluation as Evaluation
    from imagerec.runtime.monitor import Monitor as Monitor

__version__ = "0.2.0"

_HOMES = {
    "api.check": ("check",),
    "api.embed": ("embed",),
    "api.evaluate": ("evaluate",),
    "api.explain": ("explain",),
    "api.export": ("export",),
    "api.sample": ("evaluate_generator", "sample"),
    "inference.predictor": ("load",),
    "api.inspect": ("draw_filters", "inspect"),
    "runtime.monitor": ("Monitor",),
    "api.predict": ("Prediction", "predict"),
    "api.pretrain": ("pretrain",),
    "api.train": ("TrainResult", "train"),
    "checkpoint.format": ("Checkpoint",),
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
