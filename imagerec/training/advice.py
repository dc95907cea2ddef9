"""What to try next after a poor score."""

from typing import NamedTuple

import numpy as np

from imagerec.models.heads.scores import Scores
from imagerec.settings.declarations import PRETRAINED
from imagerec.training.choice import PHOTO_MODEL, PHOTO_SIDE
from imagerec.training.load import Examples
from imagerec.training.plan import Plan

GOOD_SCORE = 0.85
ENOUGH_TO_FINE_TUNE = 50  # Images a class.


class Advice(NamedTuple):
    reason: str
    model: str | None = None  # With `options`, the run to try. None means to check the data.
    options: tuple[str, ...] = ()


def advise(plan: Plan, examples: Examples, scores: Scores | None) -> Advice | None:
    if not scores or plan.warning or scores.balanced_accuracy >= GOOD_SCORE:
        return None
    traits, model = examples.train.traits, plan.settings.model
    if model not in PRETRAINED and np.median(traits["size"].min(axis=1)) >= PHOTO_SIDE:
        return Advice("These look like photos, on which this should do much better", PHOTO_MODEL)
    if model == "mlp" and traits["is_colour"].mean() > 0.5:
        return Advice("On colour images, a convolutional network usually does better", "cnn")
    if plan.is_probe and model.startswith("resnet"):
        return Advice("This backbone is slower, but usually more accurate", PHOTO_MODEL)
    if plan.is_probe and len(examples.train) >= ENOUGH_TO_FINE_TUNE * plan.task.classes:
        reason = "If the images are unlike everyday photos, training the backbone can help"
        return Advice(reason, model, ("--fine-tune",))
    return Advice("More images of each class should help. To look for wrong labels first")
