"""`imagerec evaluate`."""

import json
from typing import TYPE_CHECKING, Any

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import FAILED, GATE_MISSED, Console, say
from imagerec.errors import counted
from imagerec.report.metrics import interval
from imagerec.report.text import printable, table

if TYPE_CHECKING:
    from imagerec.api.evaluation import Evaluation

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
@options.threads
@options.as_json
@click.pass_context
def command(context: click.Context, /, as_json: bool, **arguments: Any) -> None:
    """Score a model on the labelled images in DATA.

    Images that the model was trained on are left out, so on its own training folder this scores
    the held-out part.

    \b
    Example:
      imagerec evaluate data/ --min-accuracy 0.8
    """
    with Console() as console:
        result = imagerec.evaluate(monitor=console, **arguments)
    if as_json:
        say(result.scope)
    print(json.dumps(_as_object(result)) if as_json else _as_text(result))
    for sentence in result.missed_gates:
        say(f"Gate missed: {sentence}")
    if result.unreadable:
        say(f"Error: the score leaves out {counted(len(result.unreadable), 'unreadable file')}.")
    context.exit(FAILED if result.unreadable else GATE_MISSED if result.missed_gates else 0)


def _as_object(result: "Evaluation") -> dict[str, object]:
    return {
        "accuracy": result.accuracy,
        "accuracy_interval": interval(result.accuracy, result.images),
        "balanced_accuracy": result.balanced_accuracy,
        "baseline": result.baseline,
        "loss": result.loss,
        "images": result.images,
        "classes": {name: scores._asdict() for name, scores in result.classes.items()},
        "confusion": result.confusion.tolist(),
        "unreadable": len(result.unreadable),
        "split": result.split,
        "excluded": result.excluded,
    }


def _as_text(result: "Evaluation") -> str:
    low, high = interval(result.accuracy, result.images)
    headline = [
        ("Accuracy", f"{result.accuracy:.2%}", f"95% interval {low:.1%} to {high:.1%}"),
        ("Balanced accuracy", f"{result.balanced_accuracy:.2%}", ""),
        ("Largest class", f"{result.baseline:.2%}", "the score of always guessing it"),
        ("Loss", f"{result.loss:.4f}", ""),
    ]
    classes = [("Class", "Precision", "Recall", "F1", "Images")] + [
        (name, f"{one.precision:.3f}", f"{one.recall:.3f}", f"{one.f1:.3f}", f"{one.support:,}")
        for name, one in result.classes.items()
    ]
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
