"""`imagerec explain`."""

from typing import Any

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import emit, say
from imagerec.report.text import printable


@click.command("explain")
@click.argument("image")
@options.checkpoint
@options.out("explanation.png", "The picture.")
@click.option("--label", metavar="CLASS", help="The class to explain.  [default: the predicted]")
@options.threads
def command(**arguments: Any) -> None:
    """Draw a heat map of the parts of IMAGE that drove the answer.

    \b
    Example:
      imagerec explain img.png --out why.png
    """
    label, probability, _ = imagerec.explain(**arguments)
    emit(f"{printable(arguments['image'])}\t{printable(label)}\t{probability:.4f}")
    say(f"Wrote {arguments['out']}.")
