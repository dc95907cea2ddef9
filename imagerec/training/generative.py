"""Trains a model of images without labels."""

import numpy as np

from imagerec.errors import SettingsError
from imagerec.models.generator import Generator
from imagerec.nn.generative.base import squared_error
from imagerec.nn.layer import Run
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.training.fit import Driver, Outcome, run_to_end
from imagerec.training.initialise import initial_network
from imagerec.training.load import Examples
from imagerec.training.loop import Record, Stage, Trainer, Validation
from imagerec.training.objectives import Unsupervised
from imagerec.training.plan import Plan
from imagerec.training.shards import Shards


def fit_generator(
    plan: Plan, examples: Examples, job: JobContext, driver: Driver
) -> tuple[Generator, Outcome, Record]:
    """Also return the model's scores on the validation images, if there are any."""
    settings, held_out, augmentation = plan.settings, examples.validation, plan.augmentation
    generator = Generator(initial_network(plan, examples.train, job))
    shards = Shards(len(examples.train), settings, job.pool)
    train = examples.train.fetched(shards.needed())

    def batch(chosen: Array, epoch: int, run: Run) -> Array:
        return generator.rows(augmentation(train.pixels(chosen), chosen + epoch, run.random))

    @np.errstate(all="ignore")  # The guard may be about to discard these weights.
    def errors(chosen: Array) -> Array:
        rows = generator.rows(held_out.pixels(chosen))
        return squared_error(rows, generator.layer.reconstruct(rows))

    def measure() -> Record:
        size = generator.batch_size(len(held_out))
        return {"val_loss": float(held_out.map_batches(errors, size, job.pool).mean())}

    stages = [
        Stage(Unsupervised(generator.layer, loss, batch, len(train)), share)
        for loss, share in generator.layer.stages()
    ]
    steps = settings.epochs * shards.steps_per_epoch
    if not settings.time and steps * max(stage.share for stage in stages) < 1:
        raise SettingsError("The run is too short to train every layer. Give more --epochs.")
    validation = Validation(len(held_out), measure) if held_out else None
    trainer = Trainer(generator.network, stages, settings, job.pool, validation, plan.safe_lr)
    return generator, run_to_end(trainer, job, driver), measure() if held_out else {}
