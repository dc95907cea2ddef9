"""Options that several commands share."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import click

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.errors import SettingsError
from imagerec.runtime.limits import CACHE_GB

type Decorator = Callable[[Any], Any]

checkpoint = click.option(
    "--checkpoint", default=DEFAULT_CHECKPOINT, metavar="FILE", show_default=True, help="The model."
)
labels = click.option(
    "--labels", metavar="FILE", help="A table of labels. Its columns are found by their content."
)
threads = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all]"
)
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace a file even if this command did not write it."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
cache_dir = click.option(
    "--cache-dir", metavar="DIR", help="The cache's folder.  [default: in the user's cache folder]"
)


config = click.option(
    "--config", multiple=True, metavar="PRESET|FILE.toml", help="Settings; may be repeated."
)


def _together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda inner, option: option(inner), reversed(options), command)


def _switch_off(name: str, help: str) -> Decorator:
    return click.option(f"--no-{name}", name, flag_value=False, default=True, help=help)


def _read_by_class(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> object:
    return {name or None: least for name, _, least in (one.rpartition("=") for one in values)}


threshold = click.option(
    "--threshold",
    multiple=True,
    callback=_read_by_class,
    metavar="CLASS=X",
    help="Give CLASS when its probability is at least X, and only then; may be repeated.",
)
gates = _together(
    click.option(
        "--min-accuracy",
        type=float,
        metavar="X",
        help="Exit 3 below this accuracy (0 to 1), or if guessing one class does as well.",
    ),
    click.option(
        "--min-class-recall",
        multiple=True,
        callback=_read_by_class,
        metavar="[CLASS=]X",
        help="Exit 3 if any class, or the named one, has a lower recall; may be repeated.",
    ),
    click.option(
        "--baseline", metavar="OLD.npz", help="Exit 3 if worse than this model by more than chance."
    ),
)
caching = _together(
    _switch_off("cache", "Do without the cache."),
    cache_dir,
    click.option(
        "--cache-limit",
        type=float,
        metavar="GB",
        help=f"The cache's size.  [default: {CACHE_GB:g}]",
    ),
)
running = _together(
    click.option("--resume", is_flag=True, help="Continue an interrupted run."),
    click.option("--strict", is_flag=True, help="Stop if any file is unreadable."),
    threads,
    caching,
)
report = _together(
    click.option("--report", metavar="FILE.html", help="Write a self-contained page."),
    _switch_off("images", "Embed no images in the page."),
    overwrite,
)


def out(default: str, help: str) -> Decorator:
    file = click.option("--out", default=default, metavar="FILE", show_default=True, help=help)
    return _together(file, overwrite)


def refuse_together(**switches: bool) -> None:
    if len(chosen := [f"--{name}" for name, is_on in switches.items() if is_on]) > 1:
        raise SettingsError(f"Give only one of {' and '.join(chosen)}.")
