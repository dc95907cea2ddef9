"""`train`: from a data folder to a checkpoint."""

import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.dataset import Dataset
from imagerec.data.sources.opening import Unlabelled, open_source
from imagerec.errors import SettingsError
from imagerec.inference.gates import Gates, Recalls
from imagerec.models.heads.scores import Scores
from imagerec.outputs.cache_folder import open_cache
from imagerec.outputs.purposes import CLASSIFIER
from imagerec.outputs.run_files import RunFiles
from imagerec.runtime.files import PathLike
from imagerec.runtime.job import Communicator, JobContext, job_context
from imagerec.runtime.monitor import Monitor
from imagerec.settings.kinds import read_value, whole
from imagerec.settings.presets import Configs, read_settings
from imagerec.settings.values import Settings
from imagerec.training.advice import Advice, advise
from imagerec.training.fit import fit
from imagerec.training.folds import CrossValidation, cross_validate
from imagerec.training.grouping import group_examples
from imagerec.training.inheritance import inherit
from imagerec.training.inventory import Inventory, list_images
from imagerec.training.load import judge_unreadable
from imagerec.training.prepare import plan_and_load
from imagerec.training.resume import open_run
from imagerec.training.score import score
from imagerec.training.split import split_examples


@dataclass(frozen=True)
class TrainResult:
    """If a gate was missed, `checkpoint` is the rejected model and `out` is as it was."""

    checkpoint: Path
    classes: list[str]
    images: int  # Training plus validation.
    unreadable: dict[str, str]  # Path to cause.
    validation: Scores | None
    cross_validation: CrossValidation | None
    restarts: int
    seconds: float
    missed_gates: list[str]
    advice: Advice | None  # What to try next, after a poor score.
    model: str  # The one that was trained, also under "auto".
    trained_images: int
    has_tags: bool
    is_out_of_fold: bool  # Then `validation` scores each training image by a model without it.
    warning: str | None  # Says why `auto` could not train the best model.

    @property
    def better_model(self) -> str | None:
        """A `model` that should do much better on this data."""
        return self.advice.model if self.advice and not self.advice.options else None

    @property
    def val_accuracy(self) -> float | None:
        return self.validation.accuracy if self.validation else None


def train(
    data: PathLike,
    out: PathLike = DEFAULT_CHECKPOINT,
    *,
    config: Configs = (),
    labels: PathLike | None = None,
    unlabelled: PathLike | None = None,
    init: PathLike | Checkpoint | None = None,
    resume: bool = False,
    strict: bool = False,
    folds: int | None = None,
    min_accuracy: float | None = None,
    min_class_recall: Recalls | None = None,
    baseline: PathLike | Checkpoint | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
    comm: Communicator | None = None,
    **settings: Any,
) -> TrainResult:
    """Train a classifier on `data` and write it to `out`.

    `settings` are the fields of `Settings`, such as `lr=0.01`; they win over `config`. Gates
    judge the cross-validated score if `folds` is given, and else the validation score. With an
    mpi4py communicator as `comm`, all its ranks make this call and train one model.
    """
    started = time.monotonic()
    with job_context(threads, monitor, comm) as job, ExitStack() as held:
        given, note = read_settings(config, settings), job.monitor.note
        gates = Gates(min_accuracy, min_class_recall, baseline)
        folds = folds if folds is None else read_value("folds", whole(2, 100), folds)
        initial = load(init) if init else None
        files = RunFiles(out, CLASSIFIER, overwrite, [data, unlabelled, labels, init, baseline])
        conditions = gates.options + ["folds"] * bool(folds)
        run = held.enter_context(open_run(files, conditions, resume, given, job))
        store = held.enter_context(open_cache(data, cache, cache_dir, cache_limit, job.monitor))
        chosen = run.settings(given)
        _check_validation(chosen, bool(folds), starts_afresh=not (init or unlabelled))

        layout = chosen.layout(initial.settings if initial else None)
        extra = Unlabelled(unlabelled, note) if unlabelled else None
        inventory = list_images(open_source(data, labels, note, (), layout), job, extra)
        gates.check_classes(inventory.classes)
        chosen = inherit(chosen, initial, inventory, job) if initial else chosen

        def may_fall_back() -> bool:
            return not (strict or files.holds_pretrained_model())

        plan, loaded = plan_and_load(
            chosen, inventory, store, job, initial, run.preprocessing, may_fall_back
        )
        judge_unreadable(plan, loaded, strict, job)
        loaded = group_examples(plan, inventory, loaded, job)
        examples = split_examples(plan, loaded, job, run.held_out(loaded))
        run.refuse_changes(plan, examples)
        if gates and not (examples.validation or plan.scores_out_of_fold or folds):
            raise SettingsError("A gate needs validation images or --folds.")
        folded = cross_validate(plan, loaded, folds, job) if folds else None
        fitted = fit(plan, examples, job, run.driver(plan, examples))
        checkpoint, scores, scored_images = score(plan, examples, fitted, job, folded)

        judged, images = (folded.scores, folded.images) if folded else (scores, scored_images)
        missed = job.once(lambda: _missed_gates(gates, judged, images, inventory, job))
        path = run.finish(checkpoint, is_accepted=not missed)

    return TrainResult(
        checkpoint=path,
        classes=inventory.classes,
        images=len(examples.train) + len(examples.validation),
        unreadable=examples.unreadable,
        validation=scores,
        cross_validation=folded,
        restarts=fitted.outcome.restarts,
        seconds=time.monotonic() - started,
        missed_gates=missed,
        advice=advise(plan, examples, judged),
        model=plan.settings.model,
        trained_images=len(examples.train),
        has_tags=plan.settings.multi_label,
        is_out_of_fold=plan.scores_out_of_fold,
        warning=plan.warning,
    )


def _missed_gates(
    gates: Gates, scores: Scores | None, images: Dataset, inventory: Inventory, job: JobContext
) -> list[str]:
    if not gates:
        return []
    if not scores:
        return ["No image could be kept apart, so there is no score to judge."]
    doubts = ["The validation split has no labelled images."] * inventory.has_empty_validation
    paths, threads = images.paths.tolist(), job.pool.threads
    return gates.judge(scores, paths, images.groups, threads, job.monitor, doubts).missed


def _check_validation(settings: Settings, has_folds: bool, starts_afresh: bool) -> None:
    if has_folds and (settings.time or settings.patience or not starts_afresh):
        raise SettingsError("--folds cannot go with --init, --unlabelled, --time or --patience.")
    if not has_folds and "val_fraction" in settings.given and not settings.val_fraction:
        settings.refuse_unused(["group"], "--val-fraction 0 makes no split")
