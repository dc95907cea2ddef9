"""Conditions that a model must meet in CI."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from imagerec.models.heads.scores import Scores
from imagerec.runtime.backend import Array

FALSE_ALARMS = 0.05  # At most, for two equally good models: half overall, half for all classes.


def accuracy_gate(scores: Scores, least: float) -> list[str]:
    """Each gate returns a sentence for each way in which it is missed."""
    if scores.accuracy < least:
        return [f"Accuracy {scores.accuracy:.4f} is below {least:g}."]
    if scores.accuracy <= scores.baseline:
        return [
            f"Accuracy {scores.accuracy:.4f} is no better than always guessing the largest"
            f" class, which scores {scores.baseline:.4f}."
        ]
    return []


def recall_gate(scores: Scores, least: Mapping[str, float]) -> list[str]:
    missed = []
    for name, one in scores.classes.items():
        if name in least and not one.support:
            missed.append(f"There are no images of '{name}' to measure its recall on.")
        elif one.recall < least.get(name, 0):
            missed.append(f"Recall of '{name}' is {one.recall:.4f}, below {least[name]:g}.")
    return missed


def baseline_gate(names: Sequence[str], labels: Array, new: Array, old: Array) -> list[str]:
    """Compare which images each model got right, by McNemar's exact test."""
    if not len(labels):
        return ["No image is new to both models, so they cannot be compared."]
    present = np.unique(labels).tolist()
    tests = [("overall", np.ones(len(labels), bool), FALSE_ALARMS / 2)]
    tests += [(f"on '{names[n]}'", labels == n, FALSE_ALARMS / 2 / len(present)) for n in present]
    missed = []
    for subject, chosen, threshold in tests:
        lost, gained = int((old & ~new)[chosen].sum()), int((new & ~old)[chosen].sum())
        if (chance := sign_test(lost, gained)) < threshold:
            missed.append(
                f"Worse than the baseline {subject}: of {chosen.sum():,} images, {lost:,} are newly"
                f" wrong and {gained:,} newly right (p = {chance:.2g})."
            )
    return missed


def sign_test(lost: int, gained: int) -> float:
    """Return the chance of `lost` or more heads in `lost + gained` tosses of a fair coin."""
    tosses = lost + gained
    scale = math.lgamma(tosses + 1) - tosses * math.log(2)
    return sum(
        math.exp(scale - math.lgamma(heads + 1) - math.lgamma(tosses - heads + 1))
        for heads in range(lost, tosses + 1)
    )
