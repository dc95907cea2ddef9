"""`check`: what is wrong with a data folder."""

import os
from functools import partial
from typing import Any

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.sources.layout import Layout
from imagerec.data.sources.listing import relative_to
from imagerec.data.sources.opening import Pooled, Unlabelled, open_source
from imagerec.data.sources.walk import images_under
from imagerec.errors import ImagerecError
from imagerec.outputs.cache_folder import open_cache
from imagerec.outputs.pages import page_path, write_audit_page
from imagerec.outputs.purposes import AUDIT_PAGE
from imagerec.report.audit import Audit, Copies
from imagerec.runtime.files import PathLike
from imagerec.runtime.job import job_context
from imagerec.runtime.monitor import Monitor
from imagerec.settings.kinds import flag
from imagerec.settings.presets import Configs, read_settings
from imagerec.settings.values import Settings
from imagerec.training import audit
from imagerec.training.grouping import group_examples
from imagerec.training.inventory import list_images
from imagerec.training.prepare import plan_and_load

NO_LABEL = "(no label)"


def check(
    data: PathLike,
    *,
    config: Configs = (),
    labels: PathLike | None = None,
    checkpoint: PathLike | Checkpoint | None = None,
    report: PathLike | None = None,
    images: bool = True,
    overwrite: bool = False,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
    **settings: Any,
) -> Audit:
    """Audit all splits of `data`. `config` and `settings` choose the model that judges labels.

    The data is read as it was for `checkpoint`, by default a `model.npz` in the working folder.
    """
    monitor, given = monitor or Monitor(), read_settings(config, settings)
    given.refuse_unused(["time", "patience", "val_fraction"], "labels are cross-validated")
    report = page_path(report, AUDIT_PAGE, images, overwrite, data)
    source = _open(data, labels, _layout(given, checkpoint, monitor), monitor)
    store = open_cache(data, cache, cache_dir, cache_limit, monitor)
    with store, job_context(threads, monitor) as job:
        judge = given.inheriting(val_fraction=1 / audit.FOLDS)
        inventory = list_images(source, job)
        plan, examples = plan_and_load(judge, inventory, store, job)
        for path, cause in examples.unreadable.items():
            monitor.unreadable(path, cause)
        if not examples.train:
            raise ImagerecError(f"No image in {data} could be read.")
        found = (examples := group_examples(plan, inventory, examples, job)).train
        suspects, judged = audit.suspects(plan, examples, job)

    classes, short = plan.head.classes or [NO_LABEL], partial(relative_to, os.fspath(data))
    label_of = dict(zip(inventory.train.paths, inventory.train.labels, strict=True))
    names = [label_of[path] or NO_LABEL for path in found.paths]
    splits = [source.split_of[path] for path in found.paths]
    sizes, split_array = found.traits["size"], np.array(splits)

    def counts(split: str) -> dict[str, int]:
        targets = found.targets[split_array == split]
        numbers = plan.head.class_counts(targets).tolist() if plan.head.classes else [len(targets)]
        return dict(zip(classes, numbers, strict=True))

    usual_size, is_odd = audit.odd_sizes(sizes)
    result = Audit(
        counts={split: counts(split) for split in source.parts},
        unreadable={short(path): cause for path, cause in examples.unreadable.items()},
        usual_size=usual_size,
        odd_sizes={short(found.paths[n]): tuple(sizes[n].tolist()) for n in np.flatnonzero(is_odd)},
        blank=sorted(map(short, found.paths[audit.blank(found)])),
        duplicates=[
            Copies(
                [short(found.paths[n]) for n in members],
                [names[n] for n in members],
                [splits[n] for n in members],
                exact=len(set(found.hashes[members].tolist())) == 1,
            )
            for members in audit.copy_sets(found)
        ],
        suspects=[suspect._replace(path=short(suspect.path)) for suspect in suspects],
        cv_accuracy=judged.accuracy if judged else None,
        cv_balanced_accuracy=judged.balanced_accuracy if judged else None,
    )
    if report:
        write_audit_page(report, result, data, plan.preprocessing if images else None, monitor)
    return result


def _open(data: PathLike, labels: PathLike | None, layout: Layout, monitor: Monitor) -> Pooled:
    """A flat folder that gives no labels is audited without them."""
    try:
        return Pooled(open_source(data, labels, monitor.note, (), layout))
    except ImagerecError:
        if labels or layout.insists_on("label_pattern") or not os.path.isdir(data):
            raise
        if any("/" in relative_to(os.fspath(data), one) for one in images_under(os.fspath(data))):
            raise
        return Pooled(Unlabelled(data, monitor.note, layout))


def _layout(given: Settings, checkpoint: PathLike | Checkpoint | None, monitor: Monitor) -> Layout:
    try:
        recorded = load(checkpoint or DEFAULT_CHECKPOINT).settings
    except ImagerecError:
        if checkpoint:
            raise
        recorded = {}  # No model is needed unless it is named.
    if (layout := given.layout(recorded)).recorded:
        options = ", ".join(sorted(map(flag, layout.recorded)))
        monitor.inform(f"Reading the data with the model's {options}, where that fits.")
    return layout
