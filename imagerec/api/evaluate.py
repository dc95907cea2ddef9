"""`evaluate`: an honest score on labelled images."""

import os
from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT, DEFAULT_GENERATOR
from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.hashes import is_in
from imagerec.data.sources.listing import SPLIT_NAMES, SPLITS, Listing, Source, relative_to
from imagerec.data.sources.opening import Unlabelled, open_source
from imagerec.errors import ImagerecError, SettingsError, counted, some_of, suggestion
from imagerec.inference.by_class import Thresholds, read_thresholds
from imagerec.inference.gates import Gates, Recalls
from imagerec.inference.predictor import Predictor
from imagerec.inference.unseen import evaluate_listing, split_of
from imagerec.models.heads.head import Head
from imagerec.models.heads.scores import Scores
from imagerec.outputs.cache_folder import open_cache
from imagerec.outputs.ownership import output_path
from imagerec.outputs.pages import page_path, write_evaluation_page
from imagerec.outputs.purposes import EVALUATION_PAGE, MISTAKES
from imagerec.report.evaluation import Evaluation, drop_remarks
from imagerec.report.gates import absent_classes
from imagerec.report.unfamiliar import Unfamiliar
from imagerec.runtime.backend import Array
from imagerec.runtime.files import PathLike, write_text
from imagerec.runtime.monitor import Monitor
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.declarations import LAYOUT_SETTINGS
from imagerec.settings.values import Settings

SPLIT_ORDER = SPLITS[::-1]  # Of preference.


def evaluate(
    data: PathLike,
    checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT,
    *,
    labels: PathLike | None = None,
    split: str | None = None,
    include_seen: bool = False,
    threshold: Thresholds | None = None,
    min_accuracy: float | None = None,
    min_class_recall: Recalls | None = None,
    baseline: PathLike | Checkpoint | None = None,
    max_unfamiliar: float | None = None,
    report: PathLike | None = None,
    images: bool = True,
    mistakes: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    cache: bool = True,
    cache_dir: PathLike | None = None,
    cache_limit: float | None = None,
    monitor: Monitor | None = None,
    **reading: Any,
) -> Evaluation:
    """Score a model on `data`, leaving out the images it was trained on unless `include_seen`.

    `reading` takes `group` and the settings that say how data is read, in place of the model's.
    """
    given = Settings.read(reading)
    given.refuse_unused(given.given - {"group", *LAYOUT_SETTINGS}, "it is for training")
    if baseline and include_seen:
        raise SettingsError("--baseline compares on unseen images, so --include-seen cannot apply.")
    monitor, model = monitor or Monitor(), load(checkpoint)
    gates = Gates(min_accuracy, min_class_recall, baseline, max_unfamiliar)
    gates.check_classes(classes := model.classifier.classes)
    thresholds = read_thresholds(threshold, classes)
    head = model.classifier.head.with_thresholds(thresholds)
    report = page_path(report, EVALUATION_PAGE, images, overwrite, data, classes)
    if mistakes:
        output_path(mistakes, MISTAKES, "--mistakes", overwrite, [data, labels], classes)
    source = open_source(data, labels, monitor.note, classes, given.layout(model.settings))
    listing, unknown = _known_part(head, _choose_split(source, split))
    targets = head.targets(listing)

    def score(records: Array, places: Array) -> tuple[Scores, dict[int, bool]]:
        """Also say, by place, which of the images that it was not trained on are unfamiliar."""
        logits, unfamiliar = predictor.outputs(records)
        is_new, flags = ~is_in(records["hash"], model.train_hashes), {}
        if unfamiliar is not None:
            flags = dict(zip(places[is_new].tolist(), unfamiliar[is_new].tolist(), strict=True))
        return head.scores(logits, targets[places]), flags

    with open_cache(data, cache, cache_dir, cache_limit, monitor) as store:
        out_of_fold = split_of(listing) == "train" and not include_seen
        predictor = Predictor(model, threads, monitor, store, out_of_fold)
        found = evaluate_listing(score, predictor, listing, include_seen, given.group, bool(gates))
    scores = Scores.joined([part for part, _ in found.results])
    unfamiliar = _unfamiliar([flags for _, flags in found.results], listing, os.fspath(data))
    doubts = _doubts(source, listing, bool(split), unknown)
    verdict = gates.judge(
        scores, found.paths, found.groups, threads, monitor, doubts, thresholds, unfamiliar
    )
    remarks = [doubt for doubt in doubts + absent_classes(scores) if doubt not in verdict.missed]
    remarks += [] if thresholds else _drop_remarks(scores, model)
    result = Evaluation(
        scores,
        split=found.split,
        root=os.fspath(data),
        paths=found.paths,
        excluded=found.excluded,
        unknown_classes=dict(unknown),
        unreadable=found.unreadable,
        familiarity=unfamiliar,
        remarks=remarks + (unfamiliar.remarks if unfamiliar else []),
        verdict=verdict,
    )
    if mistakes:
        write_text(mistakes, result.mistakes_csv())
    if report:
        write_evaluation_page(report, result, model, images, monitor)
    return result


def _known_part(head: Head, listing: Listing) -> tuple[Listing, Counter[str]]:
    """Set apart the classes that the data has gained, unless it has no others."""
    known, unknown = head.known_part(listing)
    if unknown and not head.class_counts(head.targets(known)).any():
        head.targets(listing)  # This raises the error that names both sets of classes.
    return known, unknown


def _doubts(source: Source, listing: Listing, is_asked: bool, unknown: Counter[str]) -> list[str]:
    """Say how the scored images differ from those that the user is likely to have meant."""
    preferred = () if is_asked else SPLIT_ORDER[: SPLIT_ORDER.index(listing.split)]
    doubts = [
        f"The {split} split has no labelled images, so the {listing.split} split was scored in its"
        f" place. If that is meant, pass --split {listing.split}."
        for split in preferred
        if split in source.splits
    ]
    if unknown:
        counts = [f"{name} ({counted(count, 'image')})" for name, count in unknown.most_common()]
        doubts.append(f"The score leaves out classes that the model lacks: {some_of(counts)}.")
    return doubts


def _unfamiliar(batches: list[dict[int, bool]], listing: Listing, root: str) -> Unfamiliar | None:
    places = [place for flags in batches for place, is_flagged in flags.items() if is_flagged]
    paths = [relative_to(root, listing.paths[place]) for place in places]
    return Unfamiliar(paths, images) if (images := sum(map(len, batches))) else None


def _drop_remarks(scores: Scores, model: Checkpoint) -> list[str]:
    if "val_accuracy" not in model.scores:
        return []
    images = len(model.val_hashes) or len(model.train_hashes)  # The latter are scored out of fold.
    return drop_remarks(scores, model.scores["val_accuracy"], images)


class GeneratorScores(NamedTuple):
    """Means over the images. `nats` holds the estimates of -log p(x) that the model can give."""

    images: int
    split: str
    excluded: int
    unreadable: dict[str, str]
    squared_error: float
    nats: dict[str, float]


def evaluate_generator(
    data: PathLike,
    checkpoint: PathLike | Checkpoint = DEFAULT_GENERATOR,
    *,
    include_seen: bool = False,
    threads: int | None = None,
    monitor: Monitor | None = None,
) -> GeneratorScores:
    """Score the images under `data`, or under its test or validation split if it has one."""
    predictor = Predictor(load(checkpoint), threads, monitor)
    generator, layout = (
        predictor.checkpoint.generator,
        Settings().layout(predictor.checkpoint.settings),
    )
    source = Unlabelled(data, predictor.monitor.note, layout)
    with ThreadPool(threads) as pool:
        likelihood = generator.layer.likelihood(pool)

    def figures(records: Array, _: Array) -> dict[str, Array]:
        return generator.figures(records["pixels"], records["hash"].tolist(), likelihood)

    found = evaluate_listing(figures, predictor, _choose_split(source, None), include_seen)
    means = {
        name: float(np.concatenate([batch[name] for batch in found.results]).mean(dtype=float))
        for name in found.results[0]
    }
    error = means.pop("squared_error")
    return GeneratorScores(
        len(found.paths), found.split, found.excluded, found.unreadable, error, means
    )


def _choose_split(source: Source, wanted: str | None) -> Listing:
    if wanted is not None and wanted.lower() not in SPLIT_NAMES:
        raise SettingsError(f"There is no split '{wanted}'. {suggestion(wanted, SPLIT_NAMES)}")
    for split in [SPLIT_NAMES[wanted.lower()]] if wanted else SPLIT_ORDER:
        if split in source.splits and (listing := source.listing(split)).paths:
            return listing
    raise ImagerecError(f"{source.root} has no {wanted or 'labelled'} images.")
