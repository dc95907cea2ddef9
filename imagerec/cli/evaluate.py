"""`imagerec evaluate`."""

import json
from typing import TYPE_CHECKING, Any

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import FAILED, GATE_MISSED, Console, emit, say
from imagerec.errors import SettingsError, counted
from imagerec.report.text import printable, span, table

if TYPE_CHECKING:
    from imagerec.report.evaluation import Evaluation

WIDEST_MATRIX = 30  # Classes. With more, the commonest confusions are listed instead.


@click.command("evaluate")
@click.argument("data")
@options.checkpoint
@options.labels
@click.option(
    "--split", metavar="train|val|test", help="The split.  [default: test, else val, else train]"
)
@click.option("--include-seen", is_flag=True, help="Also score images the model was trained on.")
@options.gates
@options.report
@click.option("--mistakes", metavar="FILE.csv", help="List every misclassified file.")
@click.option("--markdown", is_flag=True, help="Print a summary in Markdown.")
@options.threads
@options.as_json
@click.pass_context
def command(context: click.Context, /, as_json: bool, markdown: bool, **arguments: Any) -> None:
    """Score a model on the labelled images in DATA.

    Images that the model was trained on are left out, so on its own training folder this scores
    the held-out part. A model from `pretrain` gets its reconstruction error and likelihood.

    \b
    Example:
      imagerec evaluate data/ --min-accuracy 0.8
    """
    options.refuse_together(json=as_json, markdown=markdown)
    arguments["checkpoint"] = model = imagerec.load(arguments["checkpoint"])
    if model.settings.get("method"):
        context.exit(_evaluate_generator(context, as_json, arguments))
    with Console() as console:
        result = imagerec.evaluate(monitor=console, **arguments)
    if as_json:
        say(result.scope)
        emit(json.dumps(_as_object(result)))
    else:
        emit(result.markdown() if markdown else _as_text(result))
    for sentence in result.missed_gates:
        say(f"Gate missed: {sentence}")
    if result.unreadable:
        say(f"Error: the score leaves out {counted(len(result.unreadable), 'unreadable file')}.")
    context.exit(FAILED if result.unreadable else GATE_MISSED if result.missed_gates else 0)


def _evaluate_generator(context: click.Context, as_json: bool, arguments: dict[str, Any]) -> int:
    used = {name: arguments[name] for name in ("data", "checkpoint", "include_seen", "threads")}
    for option in context.command.params:
        source = context.get_parameter_source(str(option.name))
        if (
            option.name not in (*used, "as_json")
            and source == click.core.ParameterSource.COMMANDLINE
        ):
            raise SettingsError(f"{option.opts[0]} is for classifiers.")
    with Console() as console:
        result = imagerec.evaluate_generator(monitor=console, **used)
    figures = {"squared_error": result.squared_error} | result.nats
    if as_json:
        counts = {"images": result.images, "excluded": result.excluded, "split": result.split}
        emit(json.dumps(figures | counts | {"unreadable": len(result.unreadable)}))
    else:
        images = counted(result.images, "image")
        emit(f"Means over {images} ({result.split}; {result.excluded:,} seen ones left out).")
        emit(table([(name.replace("_", " "), f"{value:.2f}") for name, value in figures.items()]))
    return FAILED if result.unreadable else 0


def _as_object(result: "Evaluation") -> dict[str, object]:
    return {
        "accuracy": result.accuracy,
        "accuracy_interval": result.accuracy_interval,
        "balanced_accuracy": result.balanced_accuracy,
        "baseline": result.baseline,
        "loss": result.loss,
        "calibration_error": result.calibration_error,
        "images": result.images,
        "classes": {name: scores._asdict() for name, scores in result.classes.items()},
        "confusion": result.confusion.tolist(),
        "unreadable": len(result.unreadable),
        "split": result.split,
        "excluded": result.excluded,
    }


def _as_text(result: "Evaluation") -> str:
    headline = [
        ("Accuracy", f"{result.accuracy:.2%}", f"95% interval {span(result.accuracy_interval)}"),
        ("Balanced accuracy", f"{result.balanced_accuracy:.2%}", ""),
        ("Largest class", f"{result.baseline:.2%}", "the score of always guessing it"),
        ("Loss", f"{result.loss:.4f}", ""),
    ]
    classes = [("Class", "Images", "Precision", "Recall", "F1", "95% interval of recall")]
    for name, one in result.classes.items():
        precision, recall, f1 = (f"{score:.3f}" for score in one[:3])
        classes.append((name, f"{one.support:,}", precision, recall, f1, span(one.recall_interval)))
    parts = [printable(result.scope), table(headline, left=3), table(classes), _confusion(result)]
    return "\n\n".join(parts)


def _confusion(result: "Evaluation") -> str:
    names = result.class_names
    if len(names) > WIDEST_MATRIX:
        pairs = [("True", "Predicted", "Images"), *result.confused_pairs(20)]
        return "Commonest confusions (--json has the whole matrix)\n" + table(pairs, left=2)
    rows = [[n + 1, names[n], *counts] for n, counts in enumerate(result.confusion.tolist())]
    header = ["", "", *range(1, len(names) + 1)]
    return "Confusion (rows: true, columns: predicted)\n" + table([header, *rows], left=2)
