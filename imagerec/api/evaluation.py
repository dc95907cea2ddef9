"""`evaluate`: an honest score on labelled images."""

import os
from functools import partial

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT, PathLike
from imagerec.api.gating import Gates, Recalls
from imagerec.api.inference import classify, load
from imagerec.api.monitor import Monitor
from imagerec.api.outputs import output_path
from imagerec.api.pages import write_evaluation_page
from imagerec.backend import Array
from imagerec.checkpoint import Checkpoint
from imagerec.data.sources import SPLIT_NAMES, Listing, Source, label_numbers, open_source
from imagerec.errors import ImagerecError, SettingsError, counted, suggestion
from imagerec.extras import require
from imagerec.report.evaluation import Evaluation
from imagerec.report.metrics import summarise
from imagerec.storage import write_text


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
    threads: int | None = None,
    monitor: Monitor | None = None,
) -> Evaluation:
    """Score a model on `data`, leaving out the images it was trained on unless `include_seen`."""
    if report:
        require("report", "--report")
        report = output_path(report, ".html", "--report", data)
    mistakes = mistakes and output_path(mistakes, ".csv", "--mistakes", data, labels)
    monitor, model = monitor or Monitor(), load(checkpoint)
    gates, classes = Gates(min_accuracy, min_class_recall, baseline), model.classifier.classes
    gates.check_classes(classes)
    source = open_source(data, labels, monitor.note, classes)
    listing = _choose_split(source, split)
    result = _score(model, os.fspath(data), listing, include_seen, threads, monitor)
    result.missed_gates.extend(gates.missed(result, result.paths, threads, monitor))
    if mistakes:
        write_text(mistakes, result.mistakes_csv())
    if report:
        write_evaluation_page(report, result, model, images, monitor)
    return result


def _score(
    model: Checkpoint,
    root: str,
    listing: Listing,
    include_seen: bool,
    threads: int | None,
    monitor: Monitor,
) -> Evaluation:
    truth = label_numbers(listing, model.classifier.classes)
    seen = set() if include_seen else set(model.train_hashes.tolist())

    def is_excluded(hashes: Array) -> Array:
        return np.array([one in seen for one in hashes.tolist()], bool)

    unreadable, parts = {}, []
    progress = partial(monitor.progress, "Evaluating")
    for batch in classify(model, listing.paths, threads, progress, is_excluded):
        for path, fault in zip(batch.paths, batch.faults, strict=True):
            if fault:
                unreadable[path] = fault
                monitor.unreadable(path, fault)
        outcome = summarise(truth[batch.places], batch.log_probabilities)
        parts.append((batch.places, batch.hashes, *outcome))
    places, hashes, *outcomes = map(np.concatenate, zip(*parts, strict=True))
    kept = ~is_excluded(hashes)
    if not len(places):
        raise ImagerecError(f"No image in {listing.folder} could be read.")
    if not kept.any():
        raise ImagerecError(
            f"The model was trained on all {counted(len(places), 'image')} in {listing.folder},"
            " so they cannot show how it does on new ones. Evaluate on other images, or pass"
            " --include-seen for the training score."
        )

    predicted, log_likelihoods, confidences = (outcome[kept] for outcome in outcomes)
    return Evaluation(
        model.classifier.classes,
        truth[places[kept]],
        predicted,
        log_likelihoods,
        confidences,
        split=_split_name(listing, model, hashes, include_seen),
        root=root,
        paths=[listing.paths[place] for place in places[kept].tolist()],
        excluded=int((~kept).sum()),
        unreadable=unreadable,
        missed_gates=[],
    )


def _choose_split(source: Source, wanted: str | None) -> Listing:
    if wanted is not None and wanted.lower() not in SPLIT_NAMES:
        raise SettingsError(f"There is no split '{wanted}'. {suggestion(wanted, SPLIT_NAMES)}")
    for split in [SPLIT_NAMES[wanted.lower()]] if wanted else ["test", "validation", "train"]:
        if split in source.splits and (listing := source.listing(split)).paths:
            return listing
    raise ImagerecError(f"{source.root} has no {wanted or 'labelled'} images.")


def _split_name(listing: Listing, model: Checkpoint, hashes: Array, include_seen: bool) -> str:
    split = listing.split
    overlaps = np.isin(hashes, model.train_hashes).any()
    if overlaps and include_seen:
        return "training"
    if split == "train":  # The data is unsplit, but the folder may itself be a split.
        split = SPLIT_NAMES.get(os.path.basename(os.path.abspath(listing.folder)).lower(), split)
    if split != "train":
        return split
    return "held-out" if overlaps and np.isin(hashes, model.val_hashes).any() else "all"
