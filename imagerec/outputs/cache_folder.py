"""The cache that a job's options ask for."""

from pathlib import Path

from imagerec.data.cache import Cache, default_folder
from imagerec.errors import SettingsError
from imagerec.outputs.ownership import is_inside, refuse_inside
from imagerec.runtime.files import PathLike
from imagerec.runtime.limits import CACHE_GB
from imagerec.runtime.monitor import Monitor
from imagerec.settings.kinds import POSITIVE, read_value


def open_cache(
    data: PathLike, wanted: bool, folder: PathLike | None, limit: float | None, monitor: Monitor
) -> Cache:
    if not wanted:
        if folder is not None or limit is not None:
            unused = "--cache-dir" if limit is None else "--cache-limit"
            raise SettingsError(f"{unused} would have no effect: --no-cache is set.")
        return Cache(None)
    if folder:
        refuse_inside(data, folder, "--cache-dir")
    elif is_inside(data, folder := default_folder()):
        return Cache(None)
    limit = CACHE_GB if limit is None else read_value("cache_limit", POSITIVE, limit)
    return Cache(Path(folder), limit, monitor.note)
