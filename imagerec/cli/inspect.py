"""`imagerec inspect`."""

import json
import textwrap
from typing import TYPE_CHECKING, Any

import click

import imagerec
from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.cli import options
from imagerec.cli.console import emit, say
from imagerec.errors import SettingsError
from imagerec.report.text import printable, table

if TYPE_CHECKING:
    from imagerec.api.inspect import Summary


@click.command("inspect")
@click.argument("file", metavar="[CHECKPOINT]", required=False)
@options.checkpoint
@click.option("--filters", metavar="FILE.png", help="Draw the first layer's weights.")
@click.option(
    "--data", metavar="DIR", help="Draw a convolution's strongest patches in DIR instead."
)
@click.option("--layer", metavar="NAME", help="That convolution.  [default: the last]")
@options.overwrite
@options.threads
@options.as_json
def command(
    file: str | None, checkpoint: str, filters: str | None, as_json: bool, **drawing: Any
) -> None:
    """Print a checkpoint's classes, layers, cost, settings and scores.

    \b
    Example:
      imagerec inspect model.npz
      imagerec inspect --filters patches.png --data data/test
    """
    if file and checkpoint != DEFAULT_CHECKPOINT:
        raise SettingsError("Name the checkpoint once.")
    if not filters and any(drawing.values()):
        raise SettingsError(
            "--data, --layer, --overwrite and --threads go with --filters FILE.png."
        )
    model = imagerec.load(file or checkpoint)
    if filters:
        imagerec.draw_filters(filters, model, **drawing)
        say(f"Wrote {filters}.")
    summary = imagerec.inspect(model)
    layers = {"layers": [layer._asdict() for layer in summary.layers]}
    emit(json.dumps(summary._asdict() | layers) if as_json else _as_text(summary))


def _as_text(summary: Summary) -> str:
    height, width, channels = summary.input
    facts = [
        ("Input", f"{width}×{height} {'grey' if channels == 1 else 'RGB'}"),
        ("Parameters", f"{summary.parameters:,}, of which {summary.trained_parameters:,} trained"),
        ("Cost per image", f"{summary.multiply_adds:,} multiply-adds"),
        (
            "Images",
            f"{summary.training_images:,} training, {summary.validation_images:,} validation",
        ),
        *([("Head", summary.head.replace("_", "-"))] if summary.classes else []),
        ("Temperature", f"{summary.temperature:.3g}"),
        *((name, f"{score:.4f}") for name, score in summary.scores.items()),
    ]
    layers = [("Layer", "Type", "Output", "Parameters", "Multiply-adds")] + [
        (name, kind, "×".join(map(str, output)), *(f"{n:,}" if n else "" for n in sizes))
        for name, kind, output, *sizes in summary.layers
    ]
    settings = [
        (name, json.dumps(value))
        for name, value in summary.settings.items()
        if value is not None and name != "layers"
    ]
    classes = printable(f"{len(summary.classes):,} classes: {', '.join(summary.classes)}")
    parts = [textwrap.fill(classes, 100)] if summary.classes else []
    if thresholds := summary.thresholds:
        parts.append(table([("Class", "Threshold"), *thresholds.items()], 2))
    parts += [table(facts, 2), table(layers, 2), table(settings, 2)]
    return "\n\n".join(parts)
