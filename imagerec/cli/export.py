"""`imagerec export`."""

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import say


@click.command("export")
@click.argument("out", metavar="FILE.onnx")
@options.checkpoint
@click.option(
    "--unfamiliar", is_flag=True, help="Add an output that is 1 for an unfamiliar image, else 0."
)
@options.overwrite
def command(out: str, checkpoint: str, unfamiliar: bool, overwrite: bool) -> None:
    """Write the model as an ONNX graph from pixels to probabilities.

    \b
    Example:
      imagerec export model.onnx
    """
    imagerec.export(out, checkpoint, unfamiliar=unfamiliar, overwrite=overwrite)
    say(f"Wrote {out}.")
