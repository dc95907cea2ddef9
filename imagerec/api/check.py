"""`check`: what is wrong with a data folder."""

import os
from collections import Counter
from functools import partial
from typing import Any

import numpy as np

from imagerec.data.sources.listing import relative_to
from imagerec.data.sources.opening import Pooled, open_source
from imagerec.errors import ImagerecError
from imagerec.outputs.cache_folder import open_cache
from imagerec.outputs.pages import page_path, write_audit_page
from imagerec.outputs.purposes import AUDIT_PAGE
from imagerec.report.audit import Audit, Copies
from imagerec.runtime.files import PathLike
from imagerec.runtime.job import job_context
from imagerec.runtime.monitor import Monitor
from imagerec.settings.presets import Configs, read_settings
from imagerec.training import audit
from imagerec.training.inventory import list_images
from imagerec.training.prepare import plan_and_load


def check(
    data: PathLike,
    *,
    config: Configs = (),
    labels: PathLike | None = None,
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
    """Audit all splits of `data`. `config` and `settings` choose the model that judges labels."""
    monitor, given = monitor or Monitor(), read_settings(config, settings)
    given.refuse_unused(["time", "patience", "val_fraction"], "labels are cross-validated")
    report = page_path(report, AUDIT_PAGE, images, overwrite, data)
    source = Pooled(open_source(data, labels, monitor.note))
    store = open_cache(data, cache, cache_dir, cache_limit, monitor)
    with store, job_context(threads, monitor) as job:
        judge = given.inheriting(val_fraction=1 / audit.FOLDS)
        plan, examples = plan_and_load(judge, list_images(source, job), store, job)
        for path, cause in examples.unreadable.items():
            monitor.unreadable(path, cause)
        if not (found := examples.train):
            raise ImagerecError(f"No image in {data} could be read.")
        suspects, accuracy = audit.suspects(plan, examples, job)
        copy_sets = audit.copy_sets(found, job.pool)

    classes, short = plan.head.classes, partial(relative_to, os.fspath(data))
    names = [classes[target] for target in found.targets.tolist()]
    splits = [source.split_of[path] for path in found.paths]
    tally, sizes = Counter(zip(splits, names, strict=True)), found.traits["size"]
    usual_size, is_odd = audit.odd_sizes(sizes)
    result = Audit(
        counts={split: {name: tally[split, name] for name in classes} for split in source.parts},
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
            for members in copy_sets
        ],
        suspects=[suspect._replace(path=short(suspect.path)) for suspect in suspects],
        cv_accuracy=accuracy,
    )
    if report:
        write_audit_page(report, result, data, plan.preprocessing if images else None, monitor)
    return result
