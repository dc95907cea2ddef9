"""`imagerec embed`."""

from typing import Any

import click

import imagerec
from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.cli import options
from imagerec.cli.console import FAILED, Console, say
from imagerec.cli.settings import setting_flags
from imagerec.errors import counted
from imagerec.settings.declarations import PRETRAINED


@click.command("embed")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--checkpoint", metavar="FILE", help=f"The model.  [default: {DEFAULT_CHECKPOINT}]")
@click.option(
    "--model",
    metavar="NAME",
    help=f"In place of a checkpoint: auto, pixels, {', '.join(PRETRAINED)}.",
)
@setting_flags("weights", "size")
@options.out("features.npz", "An .npz or .csv file.")
@options.threads
@options.caching
@click.pass_context
def command(context: click.Context, /, **arguments: Any) -> None:
    """Write a model's features for each image, with its path.

    \b
    Example:
      imagerec embed photos/ --out features.csv
      imagerec embed photos/ --model dinov2-small
    """
    with Console() as console:
        result = imagerec.embed(monitor=console, **arguments)
    images, features = result.features.shape
    say(
        f"Wrote {counted(features, 'feature')} of {counted(images, 'image')} to {arguments['out']}."
    )
    context.exit(FAILED if result.unreadable else 0)
