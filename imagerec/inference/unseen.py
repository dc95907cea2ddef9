"""Runs a model on the images that it has not seen, and counts all that is left out."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from imagerec.data.hashes import is_in
from imagerec.data.sources.listing import SPLIT_NAMES, Listing
from imagerec.data.splits.groups import group_keys
from imagerec.data.splits.thumbnails import thumbnails
from imagerec.errors import ImagerecError, counted
from imagerec.inference.predictor import Predictor
from imagerec.inference.seen import SeenImages
from imagerec.runtime.backend import Array
from imagerec.runtime.monitor import Monitor


@dataclass
class Unseen[Result]:
    results: list[Result] = field(default_factory=list)  # One for each batch with a new image.
    places: list[int] = field(default_factory=list)  # Of the images behind those results.
    seen: int = 0
    identical: int = 0  # Those of the seen images that have the very pixels of a training image.
    has_held_out: bool = False  # Was any of the images a validation image of the model?
    out_of_fold: int = 0  # Training images that were not left out, having stored logits.
    unreadable: dict[str, str] = field(default_factory=dict)


def map_unseen[Result](
    function: Callable[[Array, Array], Result],
    predictor: Predictor,
    paths: Sequence[str],
    groups: Array,
    task: str,
    include_seen: bool = False,
    finds_copies: bool = True,
) -> Unseen[Result]:
    """Call `function` as `Predictor.map` does, but without the seen images."""
    checkpoint = predictor.checkpoint
    seen = SeenImages.by(checkpoint)

    def run(records: Array, places: Array) -> Unseen[Result]:
        hashes = records["hash"]
        is_out_of_fold = is_in(hashes, predictor.out_of_fold_hashes)
        small = thumbnails(records["pixels"]) if finds_copies and seen.sketches else None
        is_seen = seen.marks(hashes, groups[places], small) & ~is_out_of_fold
        if not include_seen and is_seen.any():
            records, places = records[~is_seen], places[~is_seen]
        return Unseen(
            [function(records, places)] if len(places) else [],
            places.tolist(),
            int(is_seen.sum()),
            int((is_seen & is_in(hashes, seen.hashes)).sum()),
            bool(is_in(hashes, checkpoint.val_hashes).any()),
            int(is_out_of_fold.sum()),
        )

    total = Unseen[Result]()
    for batch in predictor.map(run, paths, task):
        total.unreadable |= batch.unreadable
        if part := batch.result:
            total.results += part.results
            total.places += part.places
            total.seen += part.seen
            total.identical += part.identical
            total.out_of_fold += part.out_of_fold
            total.has_held_out |= part.has_held_out
    return total


class Evaluated[Result](NamedTuple):
    results: list[Result]
    paths: list[str]  # Of the images behind the results, with their groups.
    groups: Array
    split: str  # As `Evaluation` describes it.
    excluded: int
    unreadable: dict[str, str]


def evaluate_listing[Result](
    function: Callable[[Array, Array], Result],
    predictor: Predictor,
    listing: Listing,
    include_seen: bool,
    group: str | None = None,
    has_gates: bool = False,
) -> Evaluated[Result]:
    """Run over a listing's unseen images, say what is left out, and refuse if nothing remains.

    `group` replaces the model's own rule for groups.
    """
    rule, monitor = group or predictor.checkpoint.settings.get("group"), predictor.monitor
    groups = group_keys(listing, rule, lambda _: None, required=bool(group))
    finds_copies = rule != "none" and not include_seen
    found = map_unseen(
        function, predictor, listing.paths, groups, "Evaluating", include_seen, finds_copies
    )
    for path, cause in found.unreadable.items():
        monitor.unreadable(path, cause)
    if found.out_of_fold:
        monitor.inform(
            f"The model was trained on {counted(found.out_of_fold, 'image')} here, so each of those"
            " gets the answer of a model that was trained without it."
        )
    if related := found.seen - found.identical:
        count = counted(related, "image")
        monitor.note(
            f"Counting {count} as seen: near copies of training images, or in their groups."
        )
    if not found.places and not found.seen:
        raise ImagerecError(f"No image in {listing.folder} could be read.")
    if not found.places:
        raise ImagerecError(
            f"The model was trained on all {counted(found.seen, 'image')} in {listing.folder},"
            " or on near copies, so they cannot show how it does on new ones. Evaluate on other"
            " images, or pass --include-seen for the training score."
        )
    split = "training" if found.seen and include_seen else _split_name(listing, found)
    lacks_groups = len(predictor.checkpoint.train_groups) and not groups.any() and rule != "none"
    if lacks_groups and not include_seen and split != "held-out":
        _report_missing_groups(rule, listing, monitor, must_stop=has_gates or split != "all")
    return Evaluated(
        found.results,
        [listing.paths[place] for place in found.places],
        groups[found.places],
        split,
        0 if include_seen else found.seen,
        found.unreadable,
    )


def _report_missing_groups(
    rule: str | None, listing: Listing, monitor: Monitor, must_stop: bool
) -> None:
    """Groups in file and folder names show themselves, but those of a table need that table."""
    if rule and not rule.startswith("column:"):
        monitor.note(f"The model was trained with --group {rule}, which finds no group here.")
        return
    message = (
        f"The model was trained with groups from a labels file, and {listing.folder} has none, so"
        " further shots of a training subject would flatter the score. Pass --labels with that"
        " column, or --group none if all these subjects are new."
    )
    if must_stop:
        raise ImagerecError(message)
    monitor.note(message)


def split_of(listing: Listing) -> str:
    """Name the listing's split. If the data is unsplit, its folder may itself be one."""
    name = os.path.basename(os.path.abspath(listing.folder)).lower()
    return SPLIT_NAMES.get(name, "train") if listing.split == "train" else listing.split


def _split_name[Result](listing: Listing, found: Unseen[Result]) -> str:
    if (split := split_of(listing)) != "train":
        return split
    return "held-out" if found.out_of_fold or (found.seen and found.has_held_out) else "all"
