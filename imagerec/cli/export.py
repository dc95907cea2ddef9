"""`imagerec export`."""

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import say


@click.command("export")
@click.argument("out", metavar="FILE.onnx")
@options.checkpoint
def command(out: str, checkpoint: str) -> None:
    """Write the model as an ONNX graph from pixels to probabilities.

    \b
    Example:
      imagerec export model.onnx
    """
    imagerec.export(out, checkpoint)
    say(f"Wrote {out}.")
