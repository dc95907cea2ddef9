"""Conditions that a model must meet in CI. Each gate returns a sentence for each way it is missed.

A gate passes only on evidence, so having too few images to tell is a miss too.
"""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from imagerec.errors import counted, some_of
from imagerec.models.heads.scores import Labels, Scores
from imagerec.report.unfamiliar import Unfamiliar

FALSE_ALARMS = 0.05  # At most, for two equally good models: half overall, half for all classes.
# With fewer, even losing every image to the baseline could be chance.
LEAST_COMPARED = math.ceil(-math.log2(FALSE_ALARMS / 2))
LEAST_FLAWLESS = 100  # Images for a gate of 1, which no number of them could prove.


class Comparison(NamedTuple):
    """How a model and its baseline do on the same images."""

    images: int
    accuracy: float
    baseline_accuracy: float
    newly_wrong: int
    newly_right: int

    @property
    def sentence(self) -> str:
        return (
            f"On {counted(self.images, 'image')} new to both, the baseline scores"
            f" {self.baseline_accuracy:.2%} and this model {self.accuracy:.2%},"
            f" with {self.newly_wrong:,} newly wrong and {self.newly_right:,} newly right."
        )


class Verdict(NamedTuple):
    missed: list[str]
    passed: list[str]  # A sentence for each gate that was met.
    comparison: Comparison | None


def accuracy_gate(scores: Scores, least: float) -> list[str]:
    if scores.accuracy < least:
        return [f"Accuracy {scores.accuracy:.4f} is below {least:g}."]
    if scores.images < (needed := images_needed(least)):
        return [f"An accuracy of {least:g} needs {needed:,} images to show, not {scores.images:,}."]
    if scores.accuracy <= scores.baseline:
        return [
            f"Accuracy {scores.accuracy:.4f} is no better than always giving the commonest"
            f" answer, which scores {scores.baseline:.4f}."
        ]
    return []


def recall_gate(scores: Scores, leasts: Mapping[str, float]) -> list[str]:
    missed = []
    for name, least in leasts.items():
        if not (one := scores.classes[name]).support:
            missed.append(f"There are no images of '{name}' to measure its recall on.")
        elif one.recall < least:
            missed.append(f"Recall of '{name}' is {one.recall:.4f}, below {least:g}.")
        elif one.support < (needed := images_needed(least)):
            missed.append(
                f"A recall of {least:g} needs {needed:,} images of '{name}' to show,"
                f" not {one.support:,}."
            )
    return missed


def unfamiliar_gate(unfamiliar: Unfamiliar | None, most: float) -> list[str]:
    if unfamiliar is None:
        return [
            "The share of unfamiliar images cannot be measured. That needs images that are new to"
            " the model, and a summary of its training images, which version 0.2.0 did not store."
        ]
    if unfamiliar.share > most:
        return [f"The share of unfamiliar images is {unfamiliar.share:.4f}, above {most:g}."]
    if unfamiliar.images < (needed := images_needed(1 - most)):
        return [
            f"An unfamiliar share of {most:g} needs {needed:,} new images to show,"
            f" not {unfamiliar.images:,}."
        ]
    return []


def images_needed(share: float) -> int:
    """With fewer than 1 / (1 - share), a model at the gate is not expected to make one mistake."""
    return math.ceil(round(1 / (1 - share), 6)) if share < 1 else LEAST_FLAWLESS


def absent_classes(scores: Scores) -> list[str]:
    """An overall score says nothing of a class that has no images."""
    if not (absent := [name for name, one in scores.classes.items() if not one.support]):
        return []
    share = f"{len(absent):,} of the {len(scores.classes):,} classes"
    return [f"The scored images include none of {share}: {some_of(absent)}."]


def lost_classes(classes: Sequence[str], baseline_classes: Sequence[str]) -> list[str]:
    if not (lost := sorted(set(baseline_classes) - set(classes))):
        return []
    sentence = f"This model lacks {len(lost):,} of the baseline's classes: {some_of(lost)}."
    if gained := sorted(set(classes) - set(baseline_classes)):
        return [f"{sentence} It has {some_of(gained)} instead. Were class folders renamed?"]
    return [f"{sentence} Are class folders missing?"]


def baseline_gate(
    classes: Sequence[str], true: Sequence[Labels], new: Sequence[Labels], old: Sequence[Labels]
) -> tuple[list[str], Comparison | None]:
    """Compare two models' answers by McNemar's exact test, on the baseline's `classes` alone.

    A class that the baseline lacks would be an easy gain, which could hide a loss on the others.
    """
    known = set(classes)
    overall = Counter[tuple[bool, bool]]()  # Images, by whether the new and the old are right.
    by_class: dict[str, Counter[tuple[bool, bool]]] = {}
    for own, by_new, by_old in zip(true, new, old, strict=True):
        if (wanted := known.intersection(own)) or not own:
            overall[known.intersection(by_new) == wanted, set(by_old) == wanted] += 1
        for name in wanted:
            by_class.setdefault(name, Counter())[name in by_new, name in by_old] += 1
    if not (images := overall.total()):
        return ["No image is new to both models and of a class that both know."], None

    both, lost, gained = overall[True, True], overall[False, True], overall[True, False]
    comparison = Comparison(images, (both + gained) / images, (both + lost) / images, lost, gained)
    if both + lost < LEAST_COMPARED and sign_test(gained, lost) >= FALSE_ALARMS / 2:
        return [
            f"The baseline is right on {both + lost:,} of {counted(images, 'image')} new to both."
            f" The comparison needs {LEAST_COMPARED} such images, or no model could fail it."
        ], comparison
    tests = [("overall", overall, FALSE_ALARMS / 2)]
    for name, counts in sorted(by_class.items()):
        tests.append((f"on '{name}'", counts, FALSE_ALARMS / 2 / len(by_class)))
    missed = []
    for subject, counts, threshold in tests:
        lost, gained = counts[False, True], counts[True, False]
        if (chance := sign_test(lost, gained)) < threshold:
            missed.append(
                f"Worse than the baseline {subject}: of {counts.total():,} images, {lost:,} are"
                f" newly wrong and {gained:,} newly right (p = {chance:.2g})."
            )
    return missed, comparison


def sign_test(lost: int, gained: int) -> float:
    """Return the chance of `lost` or more heads in `lost + gained` tosses of a fair coin."""
    tosses = lost + gained
    scale = math.lgamma(tosses + 1) - tosses * math.log(2)
    return sum(
        math.exp(scale - math.lgamma(heads + 1) - math.lgamma(tosses - heads + 1))
        for heads in range(lost, tosses + 1)
    )
