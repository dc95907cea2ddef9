"""The gates that a user asked for, which `train` and `evaluate` apply alike."""

from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np

from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.sources.walk import class_name
from imagerec.errors import ImagerecError, SettingsError, counted, suggestion
from imagerec.inference.predictor import Predictor
from imagerec.inference.unseen import map_unseen
from imagerec.models.classifier import Classifier
from imagerec.models.heads.scores import Scores
from imagerec.report import gates
from imagerec.runtime.backend import Array
from imagerec.runtime.files import PathLike
from imagerec.runtime.monitor import Monitor
from imagerec.settings.kinds import PROPORTION, read_value

Recalls = float | Mapping[str | None, float]  # For all classes, or by name with None for the rest.


class Gates:
    def __init__(
        self,
        min_accuracy: float | None,
        min_class_recall: Recalls | None,
        baseline: PathLike | Checkpoint | None,
    ) -> None:
        self.accuracy = None
        if min_accuracy is not None:
            self.accuracy = read_value("min_accuracy", PROPORTION, min_accuracy)
        recalls = min_class_recall
        by_name = recalls if isinstance(recalls, Mapping) else {None: recalls}
        self.recalls = {
            name and class_name(name): read_value("min_class_recall", PROPORTION, least)
            for name, least in by_name.items()
            if least is not None
        }
        self.baseline = None if baseline is None else load(baseline)
        if self.baseline and not isinstance(self.baseline.model, Classifier):
            raise ImagerecError("--baseline takes a classifier, not a model from 'pretrain'.")

    def __bool__(self) -> bool:
        return bool(self.options)

    @property
    def options(self) -> list[str]:
        """Name the gates that are set."""
        are_set = self.accuracy is not None, self.recalls, self.baseline
        return list(compress(("min_accuracy", "min_class_recall", "baseline"), are_set))

    def check_classes(self, classes: Sequence[str]) -> None:
        for name in self.recalls:
            if name is not None and name not in classes:
                choices = suggestion(name, classes)
                raise SettingsError(f"--min-class-recall names no class: '{name}'. {choices}")

    def missed(
        self,
        scores: Scores,
        paths: Sequence[str],
        groups: Array,
        threads: int | None,
        monitor: Monitor,
    ) -> list[str]:
        """Return a sentence for each miss. `paths` and `groups` are the scored images'."""
        missed = [] if self.accuracy is None else gates.accuracy_gate(scores, self.accuracy)
        least = {
            name: self.recalls.get(name, self.recalls.get(None)) for name in scores.class_names
        }
        missed += gates.recall_gate(scores, {k: v for k, v in least.items() if v is not None})
        if self.baseline:
            missed += _against(
                Predictor(self.baseline, threads, monitor, out_of_fold=True), scores, paths, groups
            )
        return missed


def _against(old: Predictor, scores: Scores, paths: Sequence[str], groups: Array) -> list[str]:
    def predict(records: Array, _: Array) -> Array:
        predicted: Array = old.logits(records).argmax(axis=1)
        return predicted

    found = map_unseen(predict, old, paths, groups, "Evaluating the baseline")
    places, predicted = found.places, np.concatenate([np.empty(0, np.intp), *found.results])
    labels = scores.labels[places]
    old_right = (
        np.array(old.checkpoint.classifier.classes)[predicted]
        == np.array(scores.class_names)[labels]
    )
    new_right = scores.predicted[places] == labels
    if len(places):
        old.monitor.note(
            f"On {counted(len(places), 'image')} new to both, the baseline scores"
            f" {old_right.mean():.2%} and this model {new_right.mean():.2%}."
        )
    return gates.baseline_gate(scores.class_names, labels, new_right, old_right)
