"""The cache that a job's options ask for."""

from pathlib import Path

from imagerec.api import PathLike
from imagerec.data.cache import Cache, default_folder
from imagerec.outputs.ownership import refuse_inside
from imagerec.runtime.limits import CACHE_GB
from imagerec.runtime.monitor import Monitor
from imagerec.settings.declarations import POSITIVE, read_value, refuse_unused


def open_cache(
    data: PathLike, wanted: bool, folder: PathLike | None, limit: float | None, monitor: Monitor
) -> Cache:
    if not wanted:
        options = {"cache_dir": folder, "cache_limit": limit}
        given = {name: value for name, value in options.items() if value is not None}
        refuse_unused(given, list(options), "--no-cache is set")
        return Cache(None)
    refuse_inside(data, folder := folder or default_folder(), "--cache-dir")
    limit = CACHE_GB if limit is None else read_value("cache_limit", POSITIVE, limit)
    return Cache(Path(folder), limit, monitor.note)
