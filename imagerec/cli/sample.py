"""`imagerec sample`."""

from typing import Any

import click

import imagerec
from imagerec.api import DEFAULT_GENERATOR
from imagerec.cli import options
from imagerec.cli.console import say


@click.command("sample")
@click.argument("images", metavar="[IMAGE]...", nargs=-1)
@click.option(
    "--checkpoint", default=DEFAULT_GENERATOR, metavar="FILE", show_default=True, help="The model."
)
@options.out("samples.png", "The picture; a .gif animates DRAW's steps.")
@click.option("--manifold", is_flag=True, help="Draw the plane of a VAE with --code 2.")
@click.option("--count", default=64, metavar="N", show_default=True, help="Images to draw.")
@click.option("--seed", default=0, metavar="N", show_default=True, help="Seeds the samples.")
def command(**arguments: Any) -> None:
    """Draw new images from a model that `pretrain` made, or its reconstructions of IMAGEs.

    \b
    Example:
      imagerec sample --checkpoint pre.npz --out samples.png
    """
    imagerec.sample(**arguments)
    say(f"Wrote {arguments['out']}.")
