"""`imagerec pretrain`."""

import json
from typing import Any

import click

import imagerec
from imagerec.api import DEFAULT_GENERATOR
from imagerec.cli import launcher, options
from imagerec.cli.console import Console, emit
from imagerec.cli.sections import SectionedCommand
from imagerec.cli.settings import setting_flags
from imagerec.errors import counted
from imagerec.report.text import printable
from imagerec.settings.declarations import METHODS, settings_of


@click.command("pretrain", cls=SectionedCommand)
@click.argument("folder")
@options.out(DEFAULT_GENERATOR, "The checkpoint.")
@options.config
@setting_flags(*settings_of(*METHODS))
@options.running
@launcher.option
@options.as_json
def command(as_json: bool, **arguments: Any) -> None:
    """Learn from the images under FOLDER, without labels.

    \b
    Example:
      imagerec pretrain images/ --method vae --out pre.npz
      imagerec train data/ --init pre.npz
    """
    with Console() as console:
        result = imagerec.pretrain(monitor=console, **arguments)
    if as_json:
        plain = {"checkpoint": str(result.checkpoint), "unreadable": len(result.unreadable)}
        emit(json.dumps(result._asdict() | plain))
        return
    trained_on = counted(result.images - result.val_images, "image")
    emit(f"Trained {result.method} on {trained_on} in {result.seconds:.1f} s.")
    if result.val_squared_error is not None:
        emit(
            f"Held-out images are reconstructed with squared error {result.val_squared_error:.2f}."
        )
    emit(f"Saved {printable(str(result.checkpoint))}")
