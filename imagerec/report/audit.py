"""What an audit found in a data folder. Paths are relative to that folder."""

from dataclasses import dataclass
from typing import NamedTuple

from imagerec.report.text import Table

GOOD_JUDGE = 0.7  # The balanced accuracy below which most suspects have the right label.


class Copies(NamedTuple):
    """Files that show one picture. They are `exact` if their pixels are identical."""

    paths: list[str]
    labels: list[str]
    splits: list[str]
    exact: bool


class Suspect(NamedTuple):
    """An image whose label a model that was trained without it rejects."""

    path: str
    label: str
    label_probability: float
    predicted: str
    probability: float


@dataclass(frozen=True)
class Audit:
    counts: dict[str, dict[str, int]]  # Split, then class, to readable images.
    unreadable: dict[str, str]  # Path to cause.
    usual_size: tuple[int, int]
    odd_sizes: dict[str, tuple[int, int]]
    blank: list[str]
    duplicates: list[Copies]
    suspects: list[Suspect]  # The likeliest mistake first.
    cv_accuracy: float | None  # Of the model behind `suspects`; None with too few images.
    cv_balanced_accuracy: float | None

    @property
    def images(self) -> int:
        return sum(sum(classes.values()) for classes in self.counts.values())

    @property
    def leaks(self) -> list[Copies]:
        return [copies for copies in self.duplicates if len(set(copies.splits)) > 1]

    @property
    def conflicts(self) -> list[Copies]:
        return [copies for copies in self.duplicates if len(set(copies.labels)) > 1]

    @property
    def count_table(self) -> Table:
        names = next(iter(self.counts.values()))
        rows = [[name, *(f"{split[name]:,}" for split in self.counts.values())] for name in names]
        return Table("Classes", [["Class", *(split.capitalize() for split in self.counts)], *rows])

    @property
    def has_good_judge(self) -> bool:
        classes = len(next(iter(self.counts.values())))
        return is_good_judge(self.cv_balanced_accuracy or 0, classes)

    @property
    def suspects_basis(self) -> str:
        if self.cv_accuracy is None:
            return "There are too few images to look for wrong labels."
        basis = (
            f"Labels were judged by models that get {self.cv_accuracy:.1%} of them right"
            f" ({self.cv_balanced_accuracy:.1%} with every class counting alike)."
        )
        weak = (
            " That is too weak to tell wrong labels from the judge's own mistakes, so none are"
            " listed. Try a stronger --model."
        )
        return basis if self.has_good_judge else basis + weak


def is_good_judge(balanced_accuracy: float, classes: int) -> bool:
    """It must also make at most half the mistakes of guessing, which matters with two classes."""
    return balanced_accuracy >= max(GOOD_JUDGE, (1 + 1 / max(classes, 2)) / 2)
