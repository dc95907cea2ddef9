"""`cluster`: folders of look-alike images, for someone who has no labels yet."""

import itertools
import os
from pathlib import Path
from typing import NamedTuple

from imagerec.data.sources.opening import Unlabelled
from imagerec.errors import ImagerecError, SettingsError, counted
from imagerec.neighbours.lookalikes import cluster_lookalikes, default_count
from imagerec.outputs.cache_folder import open_cache
from imagerec.outputs.cluster_page import CLUSTER_PAGE, PAGE_NAME, write_cluster_page
from imagerec.outputs.ownership import output_path, refuse_inside
from imagerec.outputs.sorting import Sorter, folders_of_other_images
from imagerec.runtime.backend import random_stream
from imagerec.runtime.files import PathLike
from imagerec.runtime.job import job_context
from imagerec.runtime.monitor import Monitor
from imagerec.settings.declarations import AUTO, DECLARED
from imagerec.settings.kinds import read_value, whole
from imagerec.training.embedding import bare_features, read_choice

MOST_CLUSTERS = 10_000


class Clustering(NamedTuple):
    clusters: dict[str, list[str]]  # Each cluster's name, and its paths from the most typical on.
    unreadable: dict[str, str]  # Path to cause.
    model: str  # The backbone whose features were compared, or "pixels".
    page: Path | None


def cluster(
    folder: PathLike,
    into: PathLike | None = None,
    *,
    clusters: int | None = None,
    link: bool = False,
    model: str = AUTO,
    weights: PathLike | None = None,
    size: int | str | tuple[int, int] | None = None,
    seed: int = 0,
    report: PathLike | None = None,
    images: bool = True,
    overwrite: bool = False,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
) -> Clustering:
    """Cluster the images under `folder`, and copy or link them to a folder for each, in `into`.

    The page goes to `report`, by default `clusters.html` in `into`. With neither, no file is
    written. If `folder` has splits, only the training split is read.
    """
    monitor, settings = monitor or Monitor(), read_choice(model, weights, size)
    random = random_stream(read_value("seed", DECLARED["seed"].metadata["kind"], seed))
    if clusters is not None:
        clusters = read_value("clusters", whole(1, MOST_CLUSTERS), clusters)
    if link and not into:
        raise SettingsError("--link goes with --into DIR.")
    listing = Unlabelled(folder, monitor.note).listing("train")
    if listing.folder != os.fspath(folder):
        monitor.inform(f"Reading only the training split, {listing.folder}.")
    if clusters and clusters > len(listing.paths):
        found = counted(len(listing.paths), "image")
        raise SettingsError(f"--clusters {clusters} is more than the {found} in {listing.folder}.")
    page = _checked_page(folder, into, report, images, overwrite)

    store = open_cache(folder, cache, cache_dir, cache_limit, monitor)
    with store, job_context(threads, monitor) as job:
        features = bare_features(listing, settings, store, job)
        rows, paths = features.components(job.pool), features.images.paths
        members = cluster_lookalikes(rows, clusters or default_count(len(rows)), random, job.pool)

    taken = folders_of_other_images(into, "cluster-*", listing.paths) if into else set()
    names = _names(len(members), taken)
    named = {name: paths[places].tolist() for name, places in zip(names, members, strict=True)}
    shown = _place(named, into, link, monitor) if into else named
    if page:
        rules = features.preprocessing if images else None
        write_cluster_page(page, shown, folder, into, rules, monitor)
    return Clustering(named, features.unreadable, features.model, page)


def _checked_page(
    folder: PathLike, into: PathLike | None, report: PathLike | None, images: bool, overwrite: bool
) -> Path | None:
    """Check both outputs before the work starts, and return the page's path."""
    if into:
        refuse_inside(folder, into, "--into")
        if Path(folder).resolve().is_relative_to(Path(into).resolve()):
            raise ImagerecError(
                f"{into} holds {folder}, which 'train' would take for a class."
                " Choose another --into."
            )
        Sorter(into, (), False, "--into")  # It refuses a file, or a place in a class folder.
    if report:
        return output_path(report, CLUSTER_PAGE, "--report", overwrite, [folder])
    if into:
        return output_path(Path(into, PAGE_NAME), CLUSTER_PAGE, "--into", overwrite, [folder])
    if not images:
        raise SettingsError("--no-images goes with --into DIR or --report FILE.html.")
    return None


def _names(count: int, taken: set[str]) -> list[str]:
    """All numbers have one width, so that any file manager lists the folders in order."""
    names = (f"cluster-{number:0{max(2, len(str(count)))}}" for number in itertools.count(1))
    return list(itertools.islice((name for name in names if name not in taken), count))


def _place(
    clusters: dict[str, list[str]], into: PathLike, link: bool, monitor: Monitor
) -> dict[str, list[str]]:
    """Return the clusters as their folders show them: without what the user has moved away."""
    sorter, placed = Sorter(into, clusters, link, "--into"), dict[str, list[str]]()
    pairs = [(name, path) for name, paths in clusters.items() for path in paths]
    for done, (name, path) in enumerate(pairs, 1):
        if any(file.parent == Path(into, name) for file in sorter.place(path, [name])):
            placed.setdefault(name, []).append(path)
        monitor.progress("Sorting", done, len(pairs))
    if sorter.overruled:
        left = counted(sorter.overruled, "image")
        monitor.inform(f"Left {left} where you put them in {into}.")
    return placed
