"""The result of an evaluation, and its forms as CSV and Markdown. These hold no absolute paths."""

import csv
import io
import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from imagerec.data.sources.listing import relative_to
from imagerec.errors import counted
from imagerec.models.heads.scores import Scores
from imagerec.report.text import csv_cell, printable, span

MARKDOWN_CLASSES = 30


class Mistake(NamedTuple):
    path: str  # Relative to the data folder.
    label: str
    predicted: str
    probability: float


@dataclass(frozen=True)
class Evaluation(Scores):
    """`split` says which images were scored:

    - "test" or "validation": that folder;
    - "held-out": the part of the training folder that the model was not trained on;
    - "all": an unsplit folder of new images;
    - "training": images that include ones it was trained on, because the caller asked for that.
    """

    split: str
    root: str  # The data folder, as the caller named it.
    paths: list[str]
    excluded: int  # Images left out because the model was trained on them.
    unreadable: dict[str, str]  # Path to cause.
    missed_gates: list[str]

    @property
    def scope(self) -> str:
        """Which images were scored, in words."""
        kind = "image" if self.split in ("all", "training") else f"{self.split} image"
        scope = f"Scored {counted(self.images, kind)}"
        if self.split == "training":
            return f"{scope}. This is a training score: the model has seen some or all of them."
        seen = f", leaving out {self.excluded:,} that the model was trained on"
        return f"{scope}{seen if self.excluded else ''}."

    @property
    def mistakes(self) -> list[Mistake]:
        """Every misclassified image, the most confident mistake first."""
        wrong, names = np.flatnonzero(self.labels != self.predicted), self.class_names
        return [
            Mistake(
                relative_to(self.root, self.paths[n]),
                names[self.labels[n]],
                names[self.predicted[n]],
                float(self.confidences[n]),
            )
            for n in wrong[np.argsort(-self.confidences[wrong], kind="stable")]
        ]

    @property
    def unreadable_within_root(self) -> dict[str, str]:
        return {relative_to(self.root, path): cause for path, cause in self.unreadable.items()}

    def mistakes_csv(self) -> str:
        writer = csv.writer(text := io.StringIO(), lineterminator="\n")
        writer.writerow(Mistake._fields)
        for *names, probability in self.mistakes:
            writer.writerow([*(csv_cell(str(name)) for name in names), f"{probability:.4f}"])
        return text.getvalue()

    def markdown(self) -> str:
        """A summary for a CI job's page."""
        lines = [
            f"### Accuracy {self.accuracy:.1%} (95% interval {span(self.accuracy_interval)})",
            "",
            f"{self.scope} Balanced accuracy is {self.balanced_accuracy:.1%}, and always guessing"
            f" the largest class scores {self.baseline:.1%}.",
            "",
        ]
        for sentence in self.missed_gates[:MARKDOWN_CLASSES]:
            lines += [f"**Gate missed:** {_literal(sentence)}", ""]
        if self.unreadable:
            lines += [f"**Left out:** {counted(len(self.unreadable), 'unreadable file')}.", ""]
        classes = list(self.classes.items())
        if len(classes) > MARKDOWN_CLASSES:
            classes.sort(key=lambda item: (not item[1].support, item[1].recall))
            lines += [f"The {MARKDOWN_CLASSES} classes with the lowest recall:", ""]
        lines += [
            "| Class | Images | Recall | 95% interval | Precision | F1 |",
            "|:--" + "|--:" * 5 + "|",
        ]
        lines += [
            f"| {_literal(name)} | {one.support:,} | {one.recall:.1%} | {span(one.recall_interval)}"
            f" | {one.precision:.1%} | {one.f1:.3f} |"
            for name, one in classes[:MARKDOWN_CLASSES]
        ]
        return "\n".join(lines)


def _literal(text: str) -> str:
    """Escape what Markdown would read as markup, links or mentions."""
    return re.sub(r"[\\`*_\[\]<>|&~$#@:!]", r"\\\g<0>", printable(text))
