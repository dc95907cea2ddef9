"""An evaluation's figures as rows of text, which the terminal, Markdown and the page all show."""

from typing import NamedTuple

import numpy as np

from imagerec.errors import counted
from imagerec.models.heads.scores import Scores
from imagerec.report.text import Table, span

WIDEST_MATRIX = 30  # Classes. With more, the commonest confusions are listed instead.


class Figure(NamedTuple):
    title: str
    value: str
    note: str


def headline(scores: Scores) -> list[Figure]:
    notes = {"accuracy": f"95% interval {span(scores.accuracy_interval)}"}
    return [
        Figure(title, format(getattr(scores, key), style), notes.get(key, meaning))
        for key, title, meaning, style in scores.metrics
    ]


def summary(scores: Scores) -> str:
    """Return the headline as one phrase, which starts in lower case."""

    def phrase(title: str, value: str, note: str) -> str:
        name = title[0].lower() + title[1:]
        if "always guessing" in note:
            return f"always guessing the {name} scores {value}"
        return f"{name} {value} ({note})" if "interval" in note else f"{name} {value}"

    figures = [phrase(*figure) for figure in headline(scores)]
    return f"{figures[0]} on {counted(scores.images, 'image')}; {'; '.join(figures[1:])}"


def class_table(scores: Scores, most: int | None = None) -> Table:
    """With more than `most` classes, list those with the lowest recall."""
    title, classes = "Classes", scores.classes
    if most and len(classes) > most:
        title = f"The {most} classes with the lowest recall"
        worst = sorted(classes.items(), key=lambda item: (not item[1].support, item[1].recall))
        classes = dict(worst[:most])
    each = classes.values()
    columns = {
        "Class": list(classes),
        "Images": [f"{one.support:,}" for one in each],
        "Recall": [_cell(one.recall if one.support else None) for one in each],
        "95% interval": [span(one.recall_interval) if one.support else "" for one in each],
        "Precision": [_cell(one.precision if one.answers else None) for one in each],
        "Mean probability": [_cell(one.mean_probability) for one in each],
        "F1": [f"{one.f1:.3f}" for one in each],
        "Average precision": [_cell(one.average_precision) for one in each],
        "Threshold": [_cell(one.threshold, "g") for one in each],
    }
    filled = ([name, *cells] for name, cells in columns.items() if any(cells))
    return Table(title, [list(row) for row in zip(*filled, strict=True)])


def coverage_table(scores: Scores) -> Table:
    rows = [[f"{least:g}", _cell(share), _cell(right)] for least, share, right in scores.coverage]
    header = ["--min-confidence", "Answered", "Accuracy"]
    return Table("Answering only when sure", [header, *rows], 0)


def trade_off_table(scores: Scores) -> Table | None:
    if not (trade_offs := scores.trade_offs):
        return None
    own = scores.classes[name := trade_offs[0].label].support
    other = scores.images - own
    rows = [
        [
            f"{name}={least:g}",
            f"{misses:,}",
            _cell(misses / own),
            f"{alarms:,}",
            _cell(alarms / other),
        ]
        for _, least, misses, alarms in trade_offs
    ]
    header = ["--threshold", "Misses", f"of {own:,}", "False alarms", f"of {other:,}"]
    return Table(f"Misses of '{name}' against false alarms", [header, *rows])


def confusion_table(scores: Scores) -> Table | None:
    if (confusion := scores.confusion) is None or len(confusion) > WIDEST_MATRIX:
        return confused_pairs(scores, 20)
    numbers = [str(n + 1) for n in range(len(confusion))]
    labelled = zip(numbers, scores.class_names, confusion.tolist(), strict=True)
    rows = [[number, name, *map(str, counts)] for number, name, counts in labelled]
    return Table("Confusion (rows: true, columns: predicted)", [["", "", *numbers], *rows], 2)


def confused_pairs(scores: Scores, most: int) -> Table | None:
    if (confusion := scores.confusion) is None or scores.is_right.all():
        return None
    np.fill_diagonal(confusion, 0)
    true, said = np.nonzero(confusion)
    counts, names = confusion[true, said], scores.class_names
    commonest = np.argsort(-counts, kind="stable")[:most]
    rows = [[names[true[n]], names[said[n]], f"{counts[n]:,}"] for n in commonest]
    return Table("Commonest confusions", [["True class", "Taken for", "Images"], *rows], 2)


def _cell(value: float | None, style: str = ".1%") -> str:
    return "" if value is None else format(value, style)
