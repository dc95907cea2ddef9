"""`imagerec train`."""

import json
from typing import TYPE_CHECKING, Any

import click

import imagerec
from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.cli import launcher, options
from imagerec.cli.console import GATE_MISSED, Console, emit, say
from imagerec.cli.sections import SectionedCommand
from imagerec.cli.settings import setting_flags
from imagerec.errors import command_line, counted
from imagerec.report.text import printable
from imagerec.settings.declarations import CLASSIFIERS, LAYOUT_SETTINGS, settings_of
from imagerec.settings.kinds import flag

if TYPE_CHECKING:
    from imagerec.api.train import TrainResult
    from imagerec.training.advice import Advice


@click.command("train", cls=SectionedCommand)
@click.argument("data")
@options.out(DEFAULT_CHECKPOINT, "The checkpoint.")
@options.config
@options.labels
@setting_flags(*settings_of(*CLASSIFIERS))
@click.option("--folds", type=int, metavar="K", help="Also give a cross-validated score.")
@click.option("--init", metavar="FILE", help="Start from this checkpoint's weights.")
@click.option("--unlabelled", metavar="FOLDER", help="Also learn from these images.")
@options.gates
@options.running
@launcher.option
@options.as_json
@click.pass_context
def command(context: click.Context, /, as_json: bool, **arguments: Any) -> None:
    """Train a classifier on the images in DATA.

    DATA has a folder for each class, or has train/ with optional val/ and test/. Settings apply in
    this order: defaults, preset, TOML file, flags.

    \b
    Example:
      imagerec train data/ --lr 0.01
    """
    with Console() as console:
        result = imagerec.train(monitor=console, **arguments)
    emit(json.dumps(_as_object(result)) if as_json else _as_text(result))
    for sentence in result.missed_gates:
        say(f"Gate missed: {sentence} {arguments['out']} is left as it was.")
    if result.advice:
        say(f"{result.advice.reason}:", "  " + _advised_command(result.advice, arguments))
    if result.warning:
        say(f"Warning: {result.warning}")
    context.exit(GATE_MISSED if result.missed_gates else 0)


def _as_object(result: TrainResult) -> dict[str, object]:
    scores, folds = result.validation, result.cross_validation
    return {
        "checkpoint": str(result.checkpoint),
        "classes": result.classes,
        "images": result.images,
        "unreadable": len(result.unreadable),
        "val_accuracy": result.val_accuracy,
        "val_balanced_accuracy": scores.balanced_accuracy if scores else None,
        "val_baseline": scores.baseline if scores else None,
        "val_images": scores.images if scores else 0,
        "cv_accuracy": folds and folds.scores.accuracy,
        "cv_balanced_accuracy": folds and folds.scores.balanced_accuracy,
        "cv_fold_accuracies": folds and folds.accuracies,
        "restarts": result.restarts,
        "seconds": round(result.seconds, 3),
        "model": result.model,
    } | (scores.record() if scores else {})


def _as_text(result: TrainResult) -> str:
    from imagerec.report.tables import summary

    scores = result.validation
    trained_on = counted(result.trained_images, "image")
    learned = counted(len(result.classes), "tag" if result.has_tags else "class")
    lines = [f"Learned {learned} from {trained_on} in {result.seconds:.1f} s."]
    if scores:
        lines.append(f"Validation {summary(scores)}.")
    if scores and result.is_out_of_fold:
        lines.append("Each image was scored by a model that was trained without it.")
    if folds := result.cross_validation:
        lines.append(f"Cross-validated {summary(folds.scores)}.")
    elif not scores:
        lines.append("No images were held out, so there is no score.")
    return "\n".join([*lines, f"Saved {printable(str(result.checkpoint))}"])


def _advised_command(advice: Advice, arguments: dict[str, Any]) -> str:
    """Keep the options that say what the data is, and where the model goes."""
    words, kept = ["imagerec", "check", arguments["data"]], ["labels", "group", *LAYOUT_SETTINGS]
    if advice.model:
        words = ["imagerec", "train", arguments["data"], "--model", advice.model, *advice.options]
        kept.append("out")
    for name in kept:
        values = arguments[name]
        for value in values if isinstance(values, tuple) else [values]:
            if value and value != DEFAULT_CHECKPOINT:
                words += [flag(name)] if value is True else [flag(name), value]
    return command_line(words)
