"""`pretrain`: a model of images without labels."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from imagerec.api import DEFAULT_GENERATOR, PathLike, recipe
from imagerec.api.caching import open_cache
from imagerec.api.destination import Destination
from imagerec.api.examples import Examples, Loader
from imagerec.api.monitor import Monitor
from imagerec.api.outputs import refuse_inside
from imagerec.api.running import Runner
from imagerec.api.session import Session
from imagerec.backend import Array, Random, xp
from imagerec.checkpoint import Checkpoint
from imagerec.config import METHODS
from imagerec.data.sources import Unlabelled
from imagerec.errors import SettingsError
from imagerec.machine import Team
from imagerec.models.generator import Generator
from imagerec.nn.generative.base import squared_error
from imagerec.training.loop import Record, Stage, Validation
from imagerec.training.objectives import Unsupervised


class PretrainResult(NamedTuple):
    checkpoint: Path
    method: str
    images: int  # Training plus validation.
    unreadable: dict[str, str]  # Path to cause.
    val_squared_error: float | None  # Of reconstructions, summed over pixels in [0, 1].
    restarts: int
    seconds: float


def pretrain(
    folder: PathLike,
    out: PathLike = DEFAULT_GENERATOR,
    *,
    config: PathLike | Sequence[PathLike] = (),
    resume: bool = False,
    strict: bool = False,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
    **settings: Any,
) -> PretrainResult:
    """Train the model that the setting `method` names on every image under `folder`.

    If the folder has splits, only the training split is read.
    """
    started = time.monotonic()
    monitor, destination = monitor or Monitor(), Destination(Path(out))
    source = Unlabelled(folder, monitor.note)
    refuse_inside(folder, out, "--out")
    store = open_cache(folder, cache, cache_dir, cache_limit, monitor)

    with destination.claimed(), store, Team(threads) as team:
        runner = Runner(destination, recipe.gather(config, settings), [], resume, monitor, started)
        if not (method := runner.given.get("method")):
            raise SettingsError(f"Choose a --method: {', '.join(METHODS)}.")
        recipe.check_given(runner.given, method)
        loader = Loader(source, runner.given, None, monitor)
        examples = loader.examples(store, threads, strict, has_folds=False)
        session = _Pretraining(examples, runner.given, team, monitor)
        runner.run(session)
        checkpoint = session.finish()
        destination.publish(checkpoint)

    return PretrainResult(
        checkpoint=destination.path,
        method=method,
        images=len(examples.pool),
        unreadable=loader.unreadable,
        val_squared_error=checkpoint.scores.get("val_loss"),
        restarts=session.trainer.attempt.restarts,
        seconds=time.monotonic() - started,
    )


class _Pretraining(Session):
    def __init__(self, examples: Examples, given: dict[str, Any], team: Team, monitor: Monitor):
        super().__init__(examples, given, team, monitor)
        self.generator = Generator(self.network)
        stages = [
            Stage(Unsupervised(self.generator.layer, loss, self._batch, len(examples.train)), share)
            for loss, share in self.generator.layer.stages()
        ]
        held_out = len(examples.validation)
        self._make_trainer(stages, Validation(held_out, self._validate) if held_out else None)
        steps = self.settings.epochs * self.trainer.shards.steps_per_epoch
        if not self.settings.time and steps * max(stage.share for stage in stages) < 1:
            raise SettingsError("The run is too short to train every layer. Give more --epochs.")

    def finish(self) -> Checkpoint:
        scores = self._validate() if self.examples.validation else {}
        return self._checkpoint(self.generator, scores)

    def _batch(self, examples: Array, epoch: int, random: Random) -> Array:
        images = self.examples.train.pixels(examples)
        return self.generator.rows(self.augment(images, examples + epoch, random))

    def _validate(self) -> Record:
        generator, validation = self.generator, self.examples.validation

        @xp.errstate(all="ignore")  # The guard may be about to discard these weights.
        def errors(run: slice) -> Array:
            rows = generator.rows(validation.pixels(run))
            return squared_error(rows, generator.layer.reconstruct(rows))

        return {"val_loss": float(generator.map_batches(errors, len(validation), self.team).mean())}
