"""`pretrain`: a model of images without labels."""

import os
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from imagerec.api import DEFAULT_GENERATOR, PathLike
from imagerec.api.caching import open_cache
from imagerec.api.job import assembled
from imagerec.api.running import Runner
from imagerec.api.session import Session
from imagerec.checkpoint.format import Checkpoint
from imagerec.data.sources.opening import Unlabelled
from imagerec.errors import SettingsError
from imagerec.models.generator import Generator
from imagerec.nn.generative.base import squared_error
from imagerec.nn.layer import Run
from imagerec.outputs.purposes import GENERATOR
from imagerec.outputs.run_files import RunFiles
from imagerec.runtime.backend import Array, xp
from imagerec.runtime.monitor import Monitor
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.declarations import METHODS, Settings
from imagerec.training import plan as recipe
from imagerec.training.examples import Examples, Loader
from imagerec.training.feeds import map_images
from imagerec.training.loop import Record, Stage, Validation
from imagerec.training.objectives import Unsupervised

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


class PretrainResult(NamedTuple):
    checkpoint: Path
    method: str
    images: int  # Training plus validation.
    unreadable: dict[str, str]  # Path to cause.
    val_squared_error: float | None  # Of reconstructions, summed over pixels in [0, 1].
    restarts: int
    seconds: float
    val_images: int


def pretrain(
    folder: PathLike,
    out: PathLike = DEFAULT_GENERATOR,
    *,
    config: PathLike | Sequence[PathLike] = (),
    resume: bool = False,
    strict: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
    comm: "Intracomm | None" = None,
    **settings: Any,
) -> PretrainResult:
    """Train the model that the setting `method` names on every image under `folder`.

    If the folder has splits, only the training split is read. `comm` is as in `train`.
    """
    started = time.monotonic()
    with assembled(comm, threads, monitor) as (team, monitor), ExitStack() as held:
        files = RunFiles(out, GENERATOR, overwrite, [folder])
        given, runner = recipe.gather(config, settings), Runner(files, [], team.ranks, monitor)
        team.ranks.require_same(lambda: (given, os.fspath(out), resume), "options")
        source = Unlabelled(folder, monitor.note)
        store = held.enter_context(open_cache(folder, cache, cache_dir, cache_limit, monitor))

        given = held.enter_context(runner.opened(given, resume))
        if not (method := given.get("method")):
            raise SettingsError(f"Choose a --method: {', '.join(METHODS)}.")
        recipe.check_given(given, method)
        loader = Loader(source, given, None, team, monitor)
        examples = loader.examples(store, strict, has_folds=False)
        runner.run(session := _Pretraining(examples, given, team, monitor, runner.resumed))
        path = runner.finish(checkpoint := session.finish())

    return PretrainResult(
        checkpoint=path,
        method=method,
        images=len(examples.pool),
        unreadable=loader.unreadable,
        val_squared_error=checkpoint.scores.get("val_loss"),
        restarts=session.trainer.attempt.restarts,
        seconds=time.monotonic() - started,
        val_images=len(examples.validation),
    )


class _Pretraining(Session):
    def __init__(
        self,
        examples: Examples,
        given: dict[str, Any],
        team: ThreadPool,
        monitor: Monitor,
        resumed: Settings | None,
    ) -> None:
        super().__init__(examples, given, team, monitor, resumed=resumed)
        self.generator = Generator(self.network)
        self._train = examples.train.fetched(self._needed(len(examples.train)))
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

    def _batch(self, examples: Array, epoch: int, run: Run) -> Array:
        images = self._train.pixels(examples)
        return self.generator.rows(self.augment(images, examples + epoch, run.random))

    def _validate(self) -> Record:
        generator, validation = self.generator, self.examples.validation

        @xp.errstate(all="ignore")  # The guard may be about to discard these weights.
        def errors(examples: Array) -> Array:
            rows = generator.rows(validation.pixels(examples))
            return squared_error(rows, generator.layer.reconstruct(rows))

        return {"val_loss": float(map_images(errors, validation, generator, self.team).mean())}
