"""The steps that every training job shares: survey, plan and load."""

from collections.abc import Callable
from dataclasses import replace

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.cache import Cache
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.runtime.job import JobContext
from imagerec.settings.declarations import AUTO
from imagerec.settings.values import Settings
from imagerec.training.budget import size_within_budget
from imagerec.training.choice import choose_model
from imagerec.training.inventory import Inventory
from imagerec.training.load import Examples, load_examples
from imagerec.training.plan import Plan, make_plan
from imagerec.training.survey import survey_images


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
        settings, warning = choose_model(settings, inventory, survey, job, may_fall_back)
    plan = make_plan(settings, inventory, survey.preprocessing(settings), job)
    if plan.is_probe and settings.time and not settings.size:
        settings = settings.inheriting(size=size_within_budget(plan, job))
        plan = make_plan(settings, inventory, survey.preprocessing(settings), job)
    examples = load_examples(plan, inventory, cache, job)

    census = replace(survey, traits=examples.train.traits)
    if examples.train and census.preprocessing(settings) != plan.preprocessing:
        del examples  # The sample missed a colour image or a range of values, so start again.
        plan = make_plan(settings, inventory, census.preprocessing(settings), job)
        examples = load_examples(plan, inventory, cache, job)
    return replace(plan, warning=warning), examples
