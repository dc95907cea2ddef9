"""The steps that every training job shares: survey, plan and load."""

from collections.abc import Callable
from dataclasses import replace

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.cache import Cache
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.errors import SettingsError, WeightsUnavailable
from imagerec.models.backbones.pretrained import Pretrained
from imagerec.models.catalogue import family_of
from imagerec.runtime.job import JobContext
from imagerec.settings.declarations import AUTO
from imagerec.settings.values import Settings
from imagerec.training.budget import size_within_budget
from imagerec.training.choice import OFFLINE_MODEL, candidates
from imagerec.training.inventory import Inventory
from imagerec.training.load import Examples, load_examples
from imagerec.training.plan import Plan, make_plan
from imagerec.training.survey import Survey, survey_images


def plan_and_load(
    settings: Settings,
    inventory: Inventory,
    cache: Cache,
    job: JobContext,
    initial: Checkpoint | None = None,
    preprocessing: Preprocessing | None = None,
    may_fall_back: Callable[[], bool] = lambda: True,
) -> tuple[Plan, Examples]:
    """The images are surveyed unless an `initial` model or a resumed run has its preprocessing.

    `may_fall_back` is asked whether `auto` may do without pretrained weights that it cannot get.
    """
    if preprocessing := preprocessing or (initial.preprocessing if initial else None):
        plan = make_plan(settings, inventory, preprocessing, job, initial)
        return plan, load_examples(plan, inventory, cache, job)

    survey, warning = survey_images(inventory.train), None
    if settings.kind == AUTO:
        settings, warning = _choose_model(settings, inventory, survey, job, may_fall_back)
    plan = make_plan(settings, inventory, survey, job)
    if plan.is_probe and settings.time and not settings.size:
        settings = settings.inheriting(size=size_within_budget(plan, job))
        plan = make_plan(settings, inventory, survey, job)
    examples = load_examples(plan, inventory, cache, job)

    census = replace(survey, traits=examples.train.traits)
    if examples.train and census.preprocessing(settings) != plan.preprocessing:
        del examples  # The sample missed a colour image or a range of values, so start again.
        plan = make_plan(settings, inventory, census, job)
        examples = load_examples(plan, inventory, cache, job)
    return replace(plan, warning=warning), examples


def _choose_model(
    settings: Settings,
    inventory: Inventory,
    survey: Survey,
    job: JobContext,
    may_fall_back: Callable[[], bool],
) -> tuple[Settings, str | None]:
    """Return the settings with a model, and a warning if it is not the best one."""

    def refusal(model: str) -> SettingsError | None:
        try:
            make_plan(replace(settings, model=model), inventory, survey, job)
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
