"""The gates that a user asked for, which `train` and `evaluate` apply alike."""

from collections.abc import Mapping, Sequence
from itertools import chain, compress

from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.sources.walk import class_name
from imagerec.errors import ImagerecError
from imagerec.inference.by_class import Thresholds, check_names
from imagerec.inference.predictor import Predictor
from imagerec.inference.unseen import map_unseen
from imagerec.models.classifier import Classifier
from imagerec.models.heads.scores import Labels, Scores
from imagerec.report import gates
from imagerec.report.gates import Comparison, Verdict
from imagerec.report.unfamiliar import Unfamiliar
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
        max_unfamiliar: float | None = None,
    ) -> None:
        self.accuracy = self.unfamiliar = None
        if max_unfamiliar is not None:
            self.unfamiliar = read_value("max_unfamiliar", PROPORTION, max_unfamiliar)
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
        are_set = (
            self.accuracy is not None,
            self.recalls,
            self.baseline,
            self.unfamiliar is not None,
        )
        names = "min_accuracy", "min_class_recall", "baseline", "max_unfamiliar"
        return list(compress(names, are_set))

    def check_classes(self, classes: Sequence[str]) -> None:
        check_names("min_class_recall", filter(None, self.recalls), classes)

    def judge(
        self,
        scores: Scores,
        paths: Sequence[str],
        groups: Array,
        threads: int | None,
        monitor: Monitor,
        doubts: Sequence[str] = (),
        thresholds: Thresholds | None = None,
        unfamiliar: Unfamiliar | None = None,
    ) -> Verdict:
        """`paths` and `groups` are the scored images'. The baseline gets the same `thresholds`.

        `doubts` are reasons why the images are not those that were meant. They fail every gate.
        """
        doubts, comparison = list(doubts) if self else [], None
        misses: dict[str, list[str]] = {}  # By the sentence that says that the gate is met.
        if self.accuracy is not None or self.baseline:
            doubts += gates.absent_classes(scores)
        if self.accuracy is not None:
            met = f"Accuracy {scores.accuracy:.4f} is at least {self.accuracy:g}."
            misses[met] = gates.accuracy_gate(scores, self.accuracy)
        if self.recalls:
            named = [name for name in scores.class_names if {name, None} & self.recalls.keys()]
            leasts = {name: self.recalls[name if name in self.recalls else None] for name in named}
            lowest = min(named, key=lambda name: scores.classes[name].recall - leasts[name])
            met = (
                f"Each recall is high enough. The closest is that of '{lowest}',"
                f" {scores.classes[lowest].recall:.4f} against {leasts[lowest]:g}."
            )
            misses[met] = gates.recall_gate(scores, leasts)
        if self.unfamiliar is not None:
            met = f"The share of unfamiliar images is at most {self.unfamiliar:g}."
            misses[met] = gates.unfamiliar_gate(unfamiliar, self.unfamiliar)
        if self.baseline:
            old = Predictor(self.baseline, threads, monitor, out_of_fold=True)
            worse, comparison = _against(old, scores, paths, groups, thresholds or {})
            lost = gates.lost_classes(scores.class_names, self.baseline.classifier.classes)
            misses["This model is not worse than the baseline by more than chance."] = lost + worse
            if comparison:
                monitor.inform(comparison.sentence)
        passed = [] if doubts else [met for met, missed in misses.items() if not missed]
        return Verdict([*doubts, *chain(*misses.values())], passed, comparison)


def _against(
    old: Predictor, scores: Scores, paths: Sequence[str], groups: Array, thresholds: Thresholds
) -> tuple[list[str], Comparison | None]:
    head = old.checkpoint.classifier.head
    head = head.with_thresholds({name: p for name, p in thresholds.items() if name in head.classes})

    def predict(records: Array, _: Array) -> list[Labels]:
        return [answer.labels for answer in head.answers(old.logits(records), 1)]

    found = map_unseen(predict, old, paths, groups, "Evaluating the baseline")
    true, new = (scores.names(one[found.places]) for one in (scores.labels, scores.predicted))
    return gates.baseline_gate(head.classes, true, new, list(chain(*found.results)))
