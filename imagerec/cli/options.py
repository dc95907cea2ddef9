"""Options that several commands share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.errors import SettingsError

Function = TypeVar("Function", bound=Callable[..., Any])

checkpoint = click.option(
    "--checkpoint", default=DEFAULT_CHECKPOINT, metavar="FILE", show_default=True, help="The model."
)
labels = click.option(
    "--labels", metavar="FILE.csv", help="Labels from the columns path, label, group and split."
)
threads = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="Cores to use.  [default: all]"
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
cache_dir = click.option(
    "--cache-dir", metavar="DIR", help="The cache's folder.  [default: in the user's cache folder]"
)


def gates(command: Function) -> Function:
    return click.option(
        "--min-accuracy",
        type=float,
        metavar="X",
        help="Exit 3 below this accuracy (0 to 1), or if guessing one class does as well.",
    )(command)


def refuse_together(**switches: bool) -> None:
    if len(chosen := [f"--{name}" for name, is_on in switches.items() if is_on]) > 1:
        raise SettingsError(f"Give only one of {' and '.join(chosen)}.")
