"""`imagerec evaluate`."""

import json
from typing import TYPE_CHECKING, Any

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import FAILED, GATE_MISSED, Console, emit, say
from imagerec.cli.settings import setting_flags
from imagerec.errors import SettingsError, counted
from imagerec.report.text import printable, table
from imagerec.settings.declarations import LAYOUT_SETTINGS

if TYPE_CHECKING:
    from imagerec.report.evaluation import Evaluation


@click.command("evaluate")
@click.argument("data")
@options.checkpoint
@options.labels
@click.option(
    "--split", metavar="train|val|test", help="The split.  [default: test, else val, else train]"
)
@click.option("--include-seen", is_flag=True, help="Also score images the model was trained on.")
@setting_flags("group", *LAYOUT_SETTINGS)
@options.threshold
@options.gates
@click.option(
    "--max-unfamiliar",
    type=float,
    metavar="X",
    help="Exit 3 if a larger share of the images (0 to 1) is unlike the training images.",
)
@options.report
@click.option("--mistakes", metavar="FILE.csv", help="List every misclassified file.")
@click.option("--markdown", is_flag=True, help="Print a summary in Markdown.")
@options.threads
@options.caching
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
        emit(json.dumps(result.as_json()))
    else:
        emit(result.markdown() if markdown else _as_text(result))
    for sentence in result.remarks:
        say(f"Note: {sentence}")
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


def _as_text(result: Evaluation) -> str:
    from imagerec.report import tables

    scores = result.scores
    figures: list[tuple[str, str, str]] = [
        *tables.headline(scores),
        ("Loss", f"{scores.loss:.4f}", ""),
        ("Calibration error", f"{scores.calibration_error:.1%}", "probability against share right"),
    ]
    if result.unfamiliar is not None:
        figures.append(("Unfamiliar", f"{result.unfamiliar:.1%}", "unlike the training images"))
    makers = (
        tables.class_table,
        tables.confusion_table,
        tables.coverage_table,
        tables.trade_off_table,
    )
    made = filter(None, (make(scores) for make in makers))
    parts = [f"{printable(title)}\n{table(rows, left)}" for title, rows, left in made]
    return "\n\n".join([printable(result.scope), table(figures, left=3), *parts])
