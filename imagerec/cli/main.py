"""The `imagerec` command: finds the subcommand, and turns failures into exit statuses."""

import gc
import os
import signal
import sys
from contextlib import ExitStack
from importlib import import_module
from typing import Any

import click

import imagerec
from imagerec.cli.console import FAILED, INTERRUPTED, WRONG_USAGE, emit, open_closed_streams, say
from imagerec.errors import ImagerecError, SettingsError, printable
from imagerec.runtime.blas import ONE_THREAD_ENVIRONMENT
from imagerec.runtime.machine import keep_freed_memory

COMMANDS = (
    "train",
    "evaluate",
    "predict",
    "check",
    "cluster",
    "explain",
    "inspect",
    "export",
    "pretrain",
    "sample",
    "embed",
    "cache",
)


class Commands(click.Group):
    """Imports only the command that runs."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"imagerec.cli.{cmd_name}").command if cmd_name in COMMANDS else None

    def invoke(self, ctx: click.Context) -> Any:
        try:
            with ExitStack() as ctx.obj:  # What a command enters here sees it fail.
                ctx.obj.callback(emit, "", end="")  # Flushes the last results.
                return super().invoke(ctx)
        except click.UsageError as error:  # Click quotes some arguments just as they came.
            error.message = printable(error.message)  # type: ignore[misc]
            raise
        except KeyboardInterrupt:
            say("Interrupted.")
            ctx.exit(INTERRUPTED)
        except MemoryError:
            say("Error: out of memory. Try a smaller --size, --batch-size or network.")
            ctx.exit(FAILED)
        except (ImagerecError, OSError) as error:
            say(*f"Error: {error}".split("\n"))
            ctx.exit(WRONG_USAGE if isinstance(error, SettingsError) else FAILED)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(imagerec.__version__, prog_name="imagerec")
def cli() -> None:
    """Train an image classifier on a folder with one subfolder for each class.

    \b
    Example:
      imagerec train data/ --lr 0.01
      imagerec predict img.png
    """


def main() -> None:
    os.environ.update(ONE_THREAD_ENVIRONMENT)
    keep_freed_memory()
    gc.set_threshold(100_000)  # Imports and listings make many objects, and no garbage.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    open_closed_streams()
    sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")  # type: ignore[union-attr]
    try:
        cli(prog_name="imagerec")
    except OSError as error:  # Click prints --help and --version before any command runs.
        sys.exit(f"Error: {error.strerror}.")
    finally:
        gc.freeze()  # Spares the collection at exit, a tenth of a short command's time.
