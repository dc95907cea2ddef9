"""The page that shows what each cluster holds."""

import os
from typing import NamedTuple

from imagerec.data.images.preprocessing import Preprocessing
from imagerec.outputs.pages import write_page
from imagerec.outputs.purposes import Purpose
from imagerec.runtime.files import PathLike
from imagerec.runtime.monitor import Monitor

CLUSTER_PAGE, PAGE_NAME = Purpose("page of clusters", (".html",), lambda _: False), "clusters.html"
TYPICAL, ODD = 5, 3  # Images shown of each cluster.
MOST_SHOWN = 300  # Clusters, so that the page stays small enough to open.


class Shown(NamedTuple):
    name: str
    size: int
    typical: list[str]
    odd: list[str]  # The least typical comes last.


def write_cluster_page(
    path: PathLike,
    clusters: dict[str, list[str]],
    folder: PathLike,
    into: PathLike | None,
    rules: Preprocessing | None,
    monitor: Monitor,
) -> None:
    """`clusters` lists paths under `folder`, from the most typical on."""

    def shown(name: str, paths: list[str]) -> Shown:
        ends = paths[:TYPICAL], paths[TYPICAL:][-ODD:]
        return Shown(name, len(paths), *([os.path.relpath(p, folder) for p in end] for end in ends))

    context = {
        "clusters": [shown(*item) for item in clusters.items()],
        "most": MOST_SHOWN,
        "into": into and os.path.basename(os.path.abspath(into)),
        "file_name": os.path.basename,
        "mark": CLUSTER_PAGE.mark,
    }
    write_page(path, "clusters", folder, rules, monitor, context)
