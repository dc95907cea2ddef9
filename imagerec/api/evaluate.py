"""`evaluate`: an honest score on labelled images."""

import os

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT, PathLike
from imagerec.checkpoint.format import Checkpoint
from imagerec.data.sources.listing import SPLIT_NAMES, Listing, Source, label_numbers
from imagerec.data.sources.opening import open_source
from imagerec.errors import ImagerecError, SettingsError, suggestion
from imagerec.inference.gating import Gates, Recalls
from imagerec.inference.predictor import load, log_probabilities
from imagerec.inference.seen import Unseen
from imagerec.outputs.ownership import output_path
from imagerec.outputs.pages import page_path, write_evaluation_page
from imagerec.outputs.purposes import EVALUATION_PAGE, MISTAKES
from imagerec.report.evaluation import Evaluation
from imagerec.report.metrics import summarise
from imagerec.runtime.backend import Array
from imagerec.runtime.files import write_text
from imagerec.runtime.monitor import Monitor


def evaluate(
    data: PathLike,
    checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT,
    *,
    labels: PathLike | None = None,
    split: str | None = None,
    include_seen: bool = False,
    min_accuracy: float | None = None,
    min_class_recall: Recalls | None = None,
    baseline: PathLike | Checkpoint | None = None,
    report: PathLike | None = None,
    images: bool = True,
    mistakes: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    monitor: Monitor | None = None,
) -> Evaluation:
    """Score a model on `data`, leaving out the images it was trained on unless `include_seen`."""
    if baseline and include_seen:
        raise SettingsError("--baseline compares on unseen images, so --include-seen cannot apply.")
    monitor, model = monitor or Monitor(), load(checkpoint)
    gates, classes = Gates(min_accuracy, min_class_recall, baseline), model.classifier.classes
    gates.check_classes(classes)
    report = page_path(report, EVALUATION_PAGE, images, overwrite, data, classes)
    if mistakes:
        output_path(mistakes, MISTAKES, "--mistakes", overwrite, [data, labels], classes)
    source = open_source(data, labels, monitor.note, classes)
    unseen = Unseen(model, _choose_split(source, split), include_seen, monitor)
    result, places = _score(unseen, os.fspath(data), threads)
    result.missed_gates.extend(
        gates.missed(result, result.paths, unseen.groups[places], threads, monitor)
    )
    if mistakes:
        write_text(mistakes, result.mistakes_csv())
    if report:
        write_evaluation_page(report, result, model, images, monitor)
    return result


def _score(unseen: Unseen, root: str, threads: int | None) -> tuple[Evaluation, Array]:
    """Also return the scored images' places in the listing."""
    model, listing = unseen.model, unseen.listing
    truth = label_numbers(listing, model.classifier.classes)
    parts = [
        (run.places, *summarise(truth[run.places], run.outputs))
        for run in unseen.apply(log_probabilities(model), threads)
    ]
    places, predicted, log_likelihoods, confidences = map(np.concatenate, zip(*parts, strict=True))
    unseen.require_some(len(places))
    return Evaluation(
        model.classifier.classes,
        truth[places],
        predicted,
        log_likelihoods,
        confidences,
        split=unseen.split_name(),
        root=root,
        paths=[listing.paths[place] for place in places.tolist()],
        excluded=unseen.excluded,
        unreadable=unseen.unreadable,
        missed_gates=[],
    ), places


def _choose_split(source: Source, wanted: str | None) -> Listing:
    if wanted is not None and wanted.lower() not in SPLIT_NAMES:
        raise SettingsError(f"There is no split '{wanted}'. {suggestion(wanted, SPLIT_NAMES)}")
    for split in [SPLIT_NAMES[wanted.lower()]] if wanted else ["test", "validation", "train"]:
        if split in source.splits and (listing := source.listing(split)).paths:
            return listing
    raise ImagerecError(f"{source.root} has no {wanted or 'labelled'} images.")
