"""`imagerec train`."""

import json
from typing import TYPE_CHECKING, Any

import click

import imagerec
from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.cli import options
from imagerec.cli.console import GATE_MISSED, Console, say
from imagerec.config import DECLARED, LAYERS, SWITCH, flag
from imagerec.errors import counted
from imagerec.limits import CACHE_GB
from imagerec.report.text import printable

if TYPE_CHECKING:
    from imagerec.api.training import TrainResult


def setting_flags(command: options.Function) -> options.Function:
    """Add a flag for each setting. Values stay text here: the API checks them all alike."""
    for name, declared in reversed(DECLARED.items()):
        kind, text = declared.metadata["kind"], declared.metadata["help"]
        if declared.metadata["adapts"]:
            text += "  [default: adapts]"
        elif declared.default is not None:
            shown = ("on" if declared.default else "off") if kind is SWITCH else declared.default
            text += f"  [default: {shown}]"
        if kind is SWITCH:
            click.option(f"{flag(name)}/{flag('no_' + name)}", default=None, help=text)(command)
        elif kind is not LAYERS:
            click.option(flag(name), metavar=kind.metavar, help=text)(command)
    return command


@click.command("train")
@click.argument("data")
@click.option(
    "--out", default=DEFAULT_CHECKPOINT, metavar="FILE", show_default=True, help="The checkpoint."
)
@click.option(
    "--config", multiple=True, metavar="PRESET|FILE.toml", help="Settings; may be repeated."
)
@options.labels
@setting_flags
@click.option("--init", metavar="FILE", help="Start from this checkpoint's weights.")
@click.option("--resume", is_flag=True, help="Continue an interrupted run.")
@click.option("--strict", is_flag=True, help="Stop if any file is unreadable.")
@options.gates
@options.threads
@click.option("--no-cache", is_flag=True, help="Neither read nor write the cache.")
@options.cache_dir
@click.option(
    "--cache-limit", type=float, metavar="GB", help=f"The cache's size.  [default: {CACHE_GB:g}]"
)
@options.as_json
@click.pass_context
def command(context: click.Context, /, as_json: bool, no_cache: bool, **arguments: Any) -> None:
    """Train a classifier on the images in DATA.

    DATA has a folder for each class, or has train/ with optional val/ and test/. Settings apply in
    this order: defaults, preset, TOML file, flags.

    \b
    Example:
      imagerec train data/ --lr 0.01
    """
    with Console() as console:
        result = imagerec.train(cache=not no_cache, monitor=console, **arguments)
    print(json.dumps(_as_object(result)) if as_json else _as_text(result))
    for sentence in result.missed_gates:
        say(f"Gate missed: {sentence} {arguments['out']} is left as it was.")
    context.exit(GATE_MISSED if result.missed_gates else 0)


def _as_object(result: "TrainResult") -> dict[str, object]:
    scores = result.validation
    return {
        "checkpoint": str(result.checkpoint),
        "classes": result.classes,
        "images": result.images,
        "unreadable": len(result.unreadable),
        "val_accuracy": result.val_accuracy,
        "val_balanced_accuracy": scores.balanced_accuracy if scores else None,
        "val_baseline": scores.baseline if scores else None,
        "val_images": scores.images if scores else 0,
        "restarts": result.restarts,
        "seconds": round(result.seconds, 3),
    }


def _as_text(result: "TrainResult") -> str:
    scores = result.validation
    trained_on = counted(result.images - (scores.images if scores else 0), "image")
    lines = [
        f"Learned {len(result.classes):,} classes from {trained_on} in {result.seconds:.1f} s."
    ]
    if scores:
        lines.append(
            f"Validation accuracy {scores.accuracy:.1%} (balanced {scores.balanced_accuracy:.1%})"
            f" on {counted(scores.images, 'image')};"
            f" always guessing the largest class scores {scores.baseline:.1%}."
        )
    else:
        lines.append("No images were held out, so there is no score.")
    return "\n".join([*lines, f"Saved {printable(str(result.checkpoint))}"])
