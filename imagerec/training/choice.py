"""`--model auto`: the model that suits the images and accepts the user's other settings."""

from collections.abc import Iterator

from imagerec.settings.values import Settings
from imagerec.training.survey import Survey

PHOTO_SIDE = 64  # Pixels on the shorter side, from which a pretrained backbone is worth its time.
PHOTO_MODEL = "dinov2-small"
OFFLINE_MODEL = "cnn"
_MLP_SETTINGS = {"hidden", "activation", "pca", "whiten"}


def candidates(settings: Settings, survey: Survey) -> Iterator[tuple[str, str]]:
    """Yield models, the best first, each with the reason to take it if it accepts the settings."""
    side, accepts = survey.shorter_side, "it takes the options that you gave"
    if side < PHOTO_SIDE:
        yield "mlp", f"the images are small ({side:,} pixels on the shorter side)"
    elif settings.given & _MLP_SETTINGS or min(settings.size or [side]) < PHOTO_SIDE:
        yield "mlp", accepts
    else:
        yield PHOTO_MODEL, f"the images look like photos ({side:,} pixels on the shorter side)"
        yield "resnet18", accepts  # It takes any --size.
    yield from ((model, accepts) for model in ("mlp", "cnn", PHOTO_MODEL, "resnet18"))
