"""`imagerec export`."""

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import say


@click.command("export")
@click.argument("out", metavar="FILE.onnx")
@options.checkpoint
@options.overwrite
def command(out: str, checkpoint: str, overwrite: bool) -> None:
    """Write the model as an ONNX graph from pixels to probabilities.

    \b
    Example:
      imagerec export model.onnx
    """
    imagerec.export(out, checkpoint, overwrite=overwrite)
    say(f"Wrote {out}.")
