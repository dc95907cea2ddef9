"""`imagerec embed`."""

from typing import Any

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import FAILED, Console, say
from imagerec.errors import counted


@click.command("embed")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.checkpoint
@options.out("features.npz", "An .npz or .csv file.")
@options.threads
@click.pass_context
def command(context: click.Context, /, **arguments: Any) -> None:
    """Write a model's features for each image, with its path.

    \b
    Example:
      imagerec embed photos/ --out features.csv
    """
    with Console() as console:
        result = imagerec.embed(monitor=console, **arguments)
    images, features = result.features.shape
    say(
        f"Wrote {counted(features, 'feature')} of {counted(images, 'image')} to {arguments['out']}."
    )
    context.exit(FAILED if result.unreadable else 0)
