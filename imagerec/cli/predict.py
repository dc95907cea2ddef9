"""`imagerec predict`."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

import click

import imagerec
from imagerec.cli import options
from imagerec.cli.console import FAILED, Console, emit, say
from imagerec.report.text import csv_cell, csv_line, printable

if TYPE_CHECKING:
    from imagerec.api.predict import Prediction
    from imagerec.models.heads.head import Head


@click.command("predict")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@options.checkpoint
@click.option(
    "--top-k", type=click.IntRange(1), default=1, metavar="K", help="Show the K best classes."
)
@click.option(
    "--min-confidence",
    type=float,
    metavar="P",
    help="Give no label below probability P, nor to an unfamiliar image; 0 labels all.",
)
@options.threshold
@click.option(
    "--sort-into",
    metavar="DIR",
    help="Copy each image to DIR/<label>/, or to DIR/unsure/ below --min-confidence (here 0.7).",
)
@click.option("--link", is_flag=True, help="Sort symbolic links instead of copies.")
@click.option("--json", "as_json", is_flag=True, help="Print a JSON object for each image.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a header.")
@options.threads
@click.pass_context
def command(
    context: click.Context,
    /,
    paths: tuple[str, ...],
    checkpoint: str,
    as_json: bool,
    as_csv: bool,
    **arguments: Any,
) -> None:
    """Print the label and probability of each image.

    PATH is a file, a folder to search, or - for a list of paths on standard input.

    \b
    Example:
      imagerec predict img.png
      find new/ -name '*.jpg' | imagerec predict - --csv
    """
    options.refuse_together(json=as_json, csv=as_csv)
    model = imagerec.load(checkpoint)
    classes, sorter = model.classifier.classes, None
    if arguments["sort_into"]:
        from imagerec.outputs.sorting import Sorter

        sorter = arguments["sort_into"] = Sorter(arguments["sort_into"], classes, arguments["link"])
        sorter.refuse_within(paths)
    imagerec.predict([], model, **arguments)  # This checks the options before anything is printed.
    if as_csv:
        emit(_csv_header(model.classifier.head, arguments["top_k"]), flush=False)
    as_line = _as_json if as_json else _as_csv if as_csv else _as_text
    failed, looked_at, unfamiliar = False, 0, []

    def answers(console: Console) -> Iterator[bool]:
        """Print each answer, and yield whether standard output took it."""
        nonlocal failed, looked_at
        for batch in _path_batches(paths):
            for prediction in imagerec.predict(batch, model, monitor=console, **arguments):
                if prediction.error:
                    failed = True
                    console.unreadable(prediction.path, prediction.error)
                looked_at += prediction.unfamiliar is not None
                if prediction.unfamiliar:
                    unfamiliar.append(prediction.path)
                    console.note(f"Unfamiliar: {prediction.path}")
                if as_json or not prediction.error:
                    yield emit(as_line(prediction), flush=False)
            yield emit("", end="")

    with Console(bars=not sys.stdout.isatty()) as console:  # A bar would garble the results.
        for is_read in answers(console):
            if not (is_read or sorter):  # Sorting goes on without a reader.
                break
    if unfamiliar:
        from imagerec.report.unfamiliar import Unfamiliar

        tally = Unfamiliar(unfamiliar, looked_at)
        say(tally.sentence, *tally.remarks)
    if sorter:
        say(sorter.summary())
    context.exit(FAILED if failed else 0)


def _path_batches(paths: tuple[str, ...]) -> Iterator[list[str]]:
    for is_input, run in groupby(paths, key=lambda path: path == "-"):
        yield from _arriving_lines() if is_input else [list(run)]


def _arriving_lines() -> Iterator[list[str]]:
    """Yield the lines that have come so far, so that a slow writer gets its answers at once."""
    rest = b""
    while rest + (block := os.read(sys.stdin.fileno(), 1 << 20)):
        *lines, rest = (rest + (block or b"\n")).split(b"\n")
        names = (os.fsdecode(line).removeprefix("\ufeff").rstrip("\r") for line in lines)
        yield [name for name in names if name.strip()]


def _cells(prediction: Prediction, as_cell: Callable[[str], str]) -> list[str]:
    cells = [as_cell(prediction.path)]
    answer = prediction.label or "", prediction.probability
    for label, probability in (answer, *prediction.top[1:]):
        cells += [as_cell(label), f"{probability:.4f}"]
    return cells


def _as_text(prediction: Prediction) -> str:
    return "\t".join(_cells(prediction, printable))


def _as_json(prediction: Prediction) -> str:
    if prediction.error:
        return json.dumps({"path": prediction.path, "error": prediction.error})
    fields: dict[str, object] = {
        "path": prediction.path,
        "label": prediction.label,
        "probability": prediction.probability,
        "top": [guess._asdict() for guess in prediction.top],
    }
    if prediction.probabilities:
        fields |= {"labels": prediction.labels, "probabilities": prediction.probabilities}
    return json.dumps(fields | {"unfamiliar": prediction.unfamiliar, "guess": prediction.guess})


def _as_csv(prediction: Prediction) -> str:
    listed = (f"{probability:.4f}" for probability in (prediction.probabilities or {}).values())
    unfamiliar = {True: "true", False: "false", None: ""}[prediction.unfamiliar]
    guess = csv_cell(prediction.guess or "")
    return csv_line([*_cells(prediction, csv_cell), *listed, unfamiliar, guess])


def _csv_header(head: Head, top_k: int) -> str:
    places = range(2, min(top_k, len(head.classes)) + 1)
    runners_up = (f"{name}_{n}" for n in places for name in ("label", "probability"))
    listed = (csv_cell(f"p_{name}") for name in head.listed_classes)
    return csv_line(["path", "label", "probability", *runners_up, *listed, "unfamiliar", "guess"])
