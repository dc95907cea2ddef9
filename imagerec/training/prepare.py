"""The steps that every training job shares: survey, plan and load."""

from dataclasses import replace

from imagerec.checkpoint.format import Checkpoint
from imagerec.data.cache import Cache
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.models.catalogue import family_of
from imagerec.runtime.job import JobContext
from imagerec.settings.values import Settings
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
) -> tuple[Plan, Examples]:
    """The images are surveyed unless an `initial` model or a resumed run has its preprocessing."""
    if preprocessing := preprocessing or (initial.preprocessing if initial else None):
        plan = make_plan(settings, inventory, preprocessing, job, initial)
        return plan, load_examples(plan, inventory, cache, job)

    survey = survey_images(inventory.train)
    plan = make_plan(settings, inventory, survey, job)
    examples = load_examples(plan, inventory, cache, job)
    census = replace(survey, traits=examples.train.traits)
    if (
        examples.train
        and census.preprocessing(settings, family_of(settings.kind)) != plan.preprocessing
    ):
        del examples  # The sample missed a colour image or a range of values, so start again.
        plan = make_plan(settings, inventory, census, job)
        examples = load_examples(plan, inventory, cache, job)
    return plan, examples
