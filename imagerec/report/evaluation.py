"""The result of an evaluation, and its forms as JSON and CSV. These hold no absolute paths."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from imagerec.data.sources.listing import relative_to
from imagerec.errors import counted
from imagerec.models.heads.scores import Scores, interval
from imagerec.report.gates import Verdict
from imagerec.report.markdown import markdown
from imagerec.report.text import csv_cell, csv_line
from imagerec.report.unfamiliar import Unfamiliar

NOTABLE_DROP = 0.05  # Of accuracy, from validation to evaluation.


class Mistake(NamedTuple):
    path: str  # Relative to the data folder.
    label: str  # Tags are joined by semicolons.
    predicted: str
    probability: float

    @property
    def differences(self) -> tuple[str, str]:
        """What was missed and what was added, without the tags that are right."""
        true, said = self.label.split(";"), self.predicted.split(";")
        missed, added = [t for t in true if t not in said], [t for t in said if t not in true]
        return ", ".join(missed), ", ".join(added)


@dataclass(frozen=True)
class Evaluation:
    """It also has every attribute of its `scores`, such as `accuracy` or `micro_f1`.

    `split` says which images were scored:

    - "test" or "validation": that folder;
    - "held-out": the part of the training folder that the model was not trained on;
    - "all": an unsplit folder of new images;
    - "training": images that include ones it was trained on, because the caller asked for that.
    """

    scores: Scores
    split: str
    root: str  # The data folder, as the caller named it.
    paths: list[str]
    excluded: int  # Images left out because the model was trained on them.
    unknown_classes: dict[str, int]  # The number of images of each class that the model lacks.
    unreadable: dict[str, str]  # Path to cause.
    familiarity: Unfamiliar | None  # None without a summary in the model, or without new images.
    remarks: list[str]  # What a reader should know before relying on the score.
    verdict: Verdict

    def __getattr__(self, name: str) -> Any:
        # `self.scores` would recurse while an object is being unpickled.
        return getattr(object.__getattribute__(self, "scores"), name)

    @property
    def missed_gates(self) -> list[str]:
        return self.verdict.missed

    @property
    def unfamiliar(self) -> float | None:
        """The share of the new images that are unlike the training images."""
        return self.familiarity.share if self.familiarity else None

    @property
    def scope(self) -> str:
        """Which images were scored, in words."""
        kind = "image" if self.split in ("all", "training") else f"{self.split} image"
        scope = f"Scored {counted(self.scores.images, kind)}"
        if self.split == "training":
            return f"{scope}. This is a training score: the model has seen some or all of them."
        seen = f", leaving out {self.excluded:,} that the model was trained on"
        return f"{scope}{seen if self.excluded else ''}."

    @property
    def mistakes(self) -> list[Mistake]:
        """Every misclassified image, the most confident mistake first."""
        scores = self.scores
        wrong, (_, stated) = np.flatnonzero(~scores.is_right), scores.disputes
        wrong = wrong[np.argsort(-stated[wrong], kind="stable")]
        paths = [relative_to(self.root, self.paths[n]) for n in wrong]
        true, said = (
            map(";".join, scores.names(one[wrong])) for one in (scores.labels, scores.predicted)
        )
        return list(map(Mistake, paths, true, said, stated[wrong].tolist(), strict=True))

    @property
    def unreadable_within_root(self) -> dict[str, str]:
        return {relative_to(self.root, path): cause for path, cause in self.unreadable.items()}

    def mistakes_csv(self) -> str:
        rows = [[*map(csv_cell, one[:3]), f"{one.probability:.4f}"] for one in self.mistakes]
        return "".join(csv_line(row) + "\n" for row in [list(Mistake._fields), *rows])

    def markdown(self) -> str:
        """A summary for a CI job's page."""
        return markdown(self)

    def as_json(self) -> dict[str, object]:
        scores, comparison = self.scores, self.verdict.comparison
        common = "accuracy_interval", "balanced_accuracy", "loss", "calibration_error", "images"
        keys = [metric.key for metric in scores.metrics] + list(common)
        return {key: getattr(scores, key) for key in keys} | {
            "classes": {name: one._asdict() for name, one in scores.classes.items()},
            "confusion": None if (confusion := scores.confusion) is None else confusion.tolist(),
            "coverage": [one._asdict() for one in scores.coverage],
            "trade_offs": [one._asdict() for one in scores.trade_offs],
            "unreadable": len(self.unreadable),
            "split": self.split,
            "excluded": self.excluded,
            "unknown_classes": self.unknown_classes,
            "unfamiliar": self.unfamiliar,
            "unfamiliar_images": self.familiarity and self.familiarity.paths,
            "remarks": self.remarks,
            "missed_gates": self.missed_gates,
            "comparison": comparison and comparison._asdict(),
        }


def drop_remarks(scores: Scores, validated: float, images: int) -> list[str]:
    """Say so if the accuracy is below that on `images` validation images, beyond both intervals."""
    least, _ = interval(round(validated * images), images)
    if scores.accuracy > validated - NOTABLE_DROP or scores.accuracy_interval[1] >= least:
        return []
    return [
        f"Accuracy is {scores.accuracy:.1%} here, well below the {validated:.1%} measured in"
        " training. Usually these images differ from the training images (another camera, place or"
        " day), they are labelled by another rule, or related images lay on both sides of the"
        " validation split (see --group)."
    ]
