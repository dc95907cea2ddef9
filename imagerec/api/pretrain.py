"""`pretrain`: a model of images without labels."""

import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

from imagerec.api import DEFAULT_GENERATOR
from imagerec.data.sources.opening import Unlabelled
from imagerec.errors import SettingsError
from imagerec.outputs.cache_folder import open_cache
from imagerec.outputs.purposes import GENERATOR
from imagerec.outputs.run_files import RunFiles
from imagerec.runtime.files import PathLike
from imagerec.runtime.job import Communicator, job_context
from imagerec.runtime.monitor import Monitor
from imagerec.settings.declarations import METHODS
from imagerec.settings.presets import Configs, read_settings
from imagerec.training.generative import fit_generator
from imagerec.training.grouping import group_examples
from imagerec.training.inventory import list_images
from imagerec.training.load import judge_unreadable
from imagerec.training.prepare import plan_and_load
from imagerec.training.record import make_checkpoint
from imagerec.training.resume import open_run
from imagerec.training.split import split_examples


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
    config: Configs = (),
    resume: bool = False,
    strict: bool = False,
    overwrite: bool = False,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
    comm: Communicator | None = None,
    **settings: Any,
) -> PretrainResult:
    """Train the model that the setting `method` names on every image under `folder`.

    If the folder has splits, only the training split is read. `comm` is as in `train`.
    """
    started = time.monotonic()
    with job_context(threads, monitor, comm) as job, ExitStack() as held:
        given, files = (
            read_settings(config, settings),
            RunFiles(out, GENERATOR, overwrite, [folder]),
        )
        run = held.enter_context(open_run(files, [], resume, given, job))
        store = held.enter_context(open_cache(folder, cache, cache_dir, cache_limit, job.monitor))
        chosen = run.settings(given)
        if not chosen.method:
            raise SettingsError(f"Choose a --method: {', '.join(METHODS)}.")

        inventory = list_images(Unlabelled(folder, job.monitor.note, chosen.layout()), job)
        plan, loaded = plan_and_load(chosen, inventory, store, job, None, run.preprocessing)
        judge_unreadable(plan, loaded, strict, job)
        loaded = group_examples(plan, inventory, loaded, job)
        examples = split_examples(plan, loaded, job, run.held_out(loaded))
        run.refuse_changes(plan, examples)
        generator, outcome, scores = fit_generator(plan, examples, job, run.driver(plan, examples))
        path = run.finish(make_checkpoint(plan, examples, generator, outcome, scores, job))

    return PretrainResult(
        checkpoint=path,
        method=chosen.method,
        images=len(examples.train) + len(examples.validation),
        unreadable=examples.unreadable,
        val_squared_error=scores.get("val_loss"),
        restarts=outcome.restarts,
        seconds=time.monotonic() - started,
        val_images=len(examples.validation),
    )
