"""`--model auto`: the model that suits the images and accepts the user's other settings."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from imagerec.errors import SettingsError, WeightsUnavailable
from imagerec.models.backbones.pretrained import Pretrained
from imagerec.models.catalogue import family_of
from imagerec.runtime.job import JobContext
from imagerec.settings.values import Settings
from imagerec.training.inventory import Inventory
from imagerec.training.plan import make_plan
from imagerec.training.survey import Survey

PHOTO_SIDE = 64  # Pixels on the shorter side, from which a pretrained backbone is worth its time.
PHOTO_MODEL = "dinov2-small"
OFFLINE_MODEL = "cnn"
_MLP_SETTINGS = {"hidden", "activation", "pca", "whiten"}


def choose_model(
    settings: Settings,
    inventory: Inventory,
    survey: Survey,
    job: JobContext,
    may_fall_back: Callable[[], bool],
) -> tuple[Settings, str | None]:
    """Return the settings with a model, and a warning if it is not the best one."""

    def refusal(model: str) -> SettingsError | None:
        try:
            trial = replace(settings, model=model)
            make_plan(trial, inventory, survey.preprocessing(trial), job)
        except SettingsError as error:
            return error
        return None

    options = list(candidates(settings, survey))
    model, reason = next((one for one in options if not refusal(one[0])), options[0])
    if error := refusal(model):
        raise error
    job.monitor.inform(f"Using the model {model}, since {reason}. Pass --model to choose another.")
    if not (fault := job.once(lambda: _fetch_weights(model, settings, job))):
        return replace(settings, model=model), None
    if refusal(OFFLINE_MODEL) or not job.once(may_fall_back):
        raise WeightsUnavailable(fault)
    job.monitor.note(f"{fault} Training the CNN from scratch instead.")
    return replace(settings, model=OFFLINE_MODEL), (
        f"The weights of {model} could not be downloaded, so this is a CNN trained from scratch,"
        " which is usually much less accurate. Train again when the download works."
    )


def _fetch_weights(model: str, settings: Settings, job: JobContext) -> str | None:
    """Say why the model's published weights cannot be had, if it needs any."""
    try:
        if isinstance(family := family_of(model), Pretrained):
            family.fetch_weights(settings, job.monitor)
    except WeightsUnavailable as unavailable:
        return str(unavailable)
    return None


def candidates(settings: Settings, survey: Survey) -> Iterator[tuple[str, str]]:
    """Yield models, the best first, each with the reason to take it if it accepts the settings."""
    side, accepts = survey.shorter_side, "it takes the options that you gave"
    if not survey.sample:
        yield "mlp", "no image of a first sample could be read"
    elif side < PHOTO_SIDE:
        yield "mlp", f"the images are small ({side:,} pixels on the shorter side)"
    elif settings.given & _MLP_SETTINGS or min(settings.size or [side]) < PHOTO_SIDE:
        yield "mlp", accepts
    else:
        yield PHOTO_MODEL, f"the images look like photos ({side:,} pixels on the shorter side)"
        yield "resnet18", accepts  # It takes any --size.
    yield from ((model, accepts) for model in ("mlp", "cnn", PHOTO_MODEL, "resnet18"))
