"""`check`: what is wrong with a data folder."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from imagerec.api import PathLike
from imagerec.api.caching import open_cache
from imagerec.data.dataset import Dataset
from imagerec.data.sources.listing import relative_to
from imagerec.data.sources.opening import Pooled, open_source
from imagerec.data.splits.assignment import split_keys
from imagerec.data.splits.copies import near_duplicates
from imagerec.errors import ImagerecError
from imagerec.outputs.pages import page_path, write_audit_page
from imagerec.outputs.purposes import AUDIT_PAGE
from imagerec.report.audit import Audit, Copies, Suspect
from imagerec.runtime.backend import Array
from imagerec.runtime.monitor import Monitor
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.declarations import refuse_unused
from imagerec.training import plan as recipe
from imagerec.training.examples import Examples, Loader
from imagerec.training.feeds import Features
from imagerec.training.folds import cross_validate

FOLDS = 5
ODD_FACTOR = 3  # A side this many times longer or shorter than usual is odd.
BLANK_SPREAD = 2  # Of 255 levels.


def check(
    data: PathLike,
    *,
    config: PathLike | Sequence[PathLike] = (),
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
    monitor, given = monitor or Monitor(), recipe.gather(config, settings)
    recipe.check_given(given)
    refuse_unused(given, ["time", "patience", "val_fraction"], "labels are cross-validated")
    report = page_path(report, AUDIT_PAGE, images, overwrite, data)
    source = Pooled(open_source(data, labels, monitor.note))
    short = partial(relative_to, os.fspath(data))

    store = open_cache(data, cache, cache_dir, cache_limit, monitor)

    with store, ThreadPool(threads) as team:
        # Copies are sought among thumbnails, whatever size the model takes.
        loader = Loader(source, {"group": given.get("group")}, None, team, monitor)
        pool = modelled = loader.training_images(store)
        if not len(pool):
            raise ImagerecError(f"No image in {data} could be read.")
        judge = loader
        if given.keys() - {"group"}:
            judge = Loader(source, given, None, team, monitor)
            judge.unreadable = dict(loader.unreadable)  # They have been named once.
            modelled = judge.training_images(store)
        examples = Examples(judge.classes, judge.preprocessing, modelled, modelled, modelled[:0], 0)
        suspects, accuracy = _suspects(examples, given, Features(store, team, monitor))
        sets = _copies(pool, team)

    names = [loader.classes[label] for label in pool.labels.tolist()]
    splits = [source.split_of[path] for path in pool.paths]
    tally = Counter(zip(splits, names, strict=True))
    sizes = pool.traits["size"]
    usual, is_odd = _odd_sizes(sizes)
    audit = Audit(
        counts={one: {name: tally[one, name] for name in loader.classes} for one in source.parts},
        unreadable={short(path): cause for path, cause in sorted(loader.unreadable.items())},
        usual_size=usual,
        odd_sizes={short(pool.paths[n]): tuple(sizes[n].tolist()) for n in np.flatnonzero(is_odd)},
        blank=sorted(map(short, pool.paths[_blank(pool)])),
        duplicates=[
            Copies(
                [short(pool.paths[n]) for n in members],
                [names[n] for n in members],
                [splits[n] for n in members],
                exact=len(set(pool.hashes[members].tolist())) == 1,
            )
            for members in sets
        ],
        suspects=[suspect._replace(path=short(suspect.path)) for suspect in suspects],
        cv_accuracy=accuracy,
    )
    if report:
        write_audit_page(report, audit, data, loader.preprocessing if images else None, monitor)
    return audit


def _odd_sizes(sizes: Array) -> tuple[tuple[int, int], Array]:
    """Where nearly all images have one size any other is odd; elsewhere only an extreme one."""
    width, height = usual = np.median(sizes, axis=0).astype(int)
    differs = (sizes != usual).any(axis=1)
    is_extreme = (np.abs(np.log(sizes / usual)) > np.log(ODD_FACTOR)).any(axis=1)
    return (int(width), int(height)), differs if differs.mean() <= 0.05 else is_extreme


def _blank(pool: Dataset) -> Array:
    batches = (pool.pixels(slice(start, start + 1024)) for start in range(0, len(pool), 1024))
    return np.concatenate(
        [(np.ptp(np.moveaxis(one, 3, 1).copy(), (2, 3)) <= BLANK_SPREAD).all(1) for one in batches]
    )


def _copies(pool: Dataset, team: ThreadPool) -> list[list[int]]:
    """Return the sets of places in the pool that hold one picture, exactly or nearly."""
    _, firsts, picture_of = np.unique(pool.hashes, return_index=True, return_inverse=True)
    representative = np.arange(len(firsts))
    for members in near_duplicates(pool[firsts], team):
        representative[members] = members[0]
    set_of, sets = representative[picture_of], defaultdict(list)
    copied = np.flatnonzero(np.bincount(set_of)[set_of] > 1)
    for place in copied[pool.paths[copied].argsort()].tolist():
        sets[set_of[place]].append(place)
    return list(sets.values())


def _suspects(
    examples: Examples, given: dict[str, Any], features: Features
) -> tuple[list[Suspect], float | None]:
    pool, names = examples.pool, examples.classes
    units = len(np.unique(split_keys(pool.hashes, pool.groups, 0)))
    if units < FOLDS or len(pool) < FOLDS * len(names):
        return [], None
    scores = cross_validate(examples, given, features, FOLDS).scores
    own = np.exp(scores.log_likelihoods)
    doubted = np.flatnonzero((own < 0.1) & (scores.confidences > 0.5))
    suspects = [
        Suspect(
            pool.paths[n],
            names[scores.labels[n]],
            float(own[n]),
            names[scores.predicted[n]],
            float(scores.confidences[n]),
        )
        for n in doubted[(own - scores.confidences)[doubted].argsort(kind="stable")]
    ]
    return suspects, scores.accuracy
