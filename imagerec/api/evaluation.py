"""`evaluate`: an honest score on labelled images."""

import os
from dataclasses import dataclass
from functools import partial

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT, PathLike
from imagerec.api.inference import classify, load
from imagerec.api.monitor import Monitor
from imagerec.backend import Array
from imagerec.checkpoint import Checkpoint
from imagerec.data.sources import SPLIT_NAMES, Listing, Source, label_numbers, open_source
from imagerec.errors import ImagerecError, SettingsError, counted, suggestion
from imagerec.report.gates import Gates
from imagerec.report.metrics import Scores, summarise


@dataclass(frozen=True)
class Evaluation(Scores):
    """`split` says which images were scored:

    - "test" or "validation": that folder;
    - "held-out": the part of the training folder that the model was not trained on;
    - "all": an unsplit folder of new images;
    - "training": images that include ones it was trained on, because the caller asked for that.
    """

    split: str
    folder: str
    paths: list[str]
    excluded: int  # Images left out because the model was trained on them.
    unreadable: dict[str, str]  # Path to cause.
    missed_gates: list[str]

    @property
    def scope(self) -> str:
        """Which images were scored, in words."""
        kind = {"all": "image", "training": "image"}.get(self.split, f"{self.split} image")
        scope = f"Scored {counted(self.images, kind)} of {self.folder}"
        if self.split == "training":
            return f"{scope}. This is a training score: the model has seen some or all of them."
        seen = f", leaving out {self.excluded:,} that the model was trained on"
        return f"{scope}{seen if self.excluded else ''}."


def evaluate(
    data: PathLike,
    checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT,
    *,
    labels: PathLike | None = None,
    split: str | None = None,
    include_seen: bool = False,
    min_accuracy: float | None = None,
    threads: int | None = None,
    monitor: Monitor | None = None,
) -> Evaluation:
    """Score a model on `data`, leaving out the images it was trained on unless `include_seen`."""
    monitor, gates, model = monitor or Monitor(), Gates(min_accuracy), load(checkpoint)
    classes = model.classifier.classes
    source = open_source(data, labels, monitor.note, classes)
    listing = _choose_split(source, split)
    truth = label_numbers(listing, classes)

    seen = set(model.train_hashes.tolist())

    def is_excluded(hashes: Array) -> Array:
        return np.array([not include_seen and one in seen for one in hashes.tolist()], bool)

    unreadable, parts, done = {}, [], 0
    progress = partial(monitor.progress, "Evaluating")
    for batch in classify(model, listing.paths, threads, progress, is_excluded):
        for path, fault in zip(batch.paths, batch.faults, strict=True):
            if fault:
                unreadable[path] = fault
                monitor.unreadable(path, fault)
        places = done + np.flatnonzero([fault is None for fault in batch.faults])
        parts.append((places, batch.hashes, *summarise(truth[places], batch.log_probabilities)))
        done += len(batch.paths)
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
    scores = Scores(classes, truth[places[kept]], predicted, log_likelihoods, confidences)
    return Evaluation(
        **vars(scores),
        split=_split_name(listing, model, hashes, include_seen),
        folder=listing.folder,
        paths=[listing.paths[place] for place in places[kept].tolist()],
        excluded=int((~kept).sum()),
        unreadable=unreadable,
        missed_gates=gates.missed(scores),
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
