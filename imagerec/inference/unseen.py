"""Runs a model on the images that it has not seen, and counts all that is left out."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from imagerec.data.sources.listing import SPLIT_NAMES, Listing
from imagerec.data.splits.groups import group_keys
from imagerec.errors import ImagerecError, counted
from imagerec.inference.predictor import Predictor
from imagerec.inference.seen import SeenImages, is_in
from imagerec.runtime.backend import Array

Result = TypeVar("Result")


@dataclass
class Unseen(Generic[Result]):
    results: list[Result] = field(default_factory=list)  # One for each batch with a new image.
    places: list[int] = field(default_factory=list)  # Of the images behind those results.
    seen: int = 0
    identical: int = 0  # Those of the seen images that have the very pixels of a training image.
    has_held_out: bool = False  # Was any of the images a validation image of the model?
    unreadable: dict[str, str] = field(default_factory=dict)


def map_unseen(
    function: Callable[[Array, Array], Result],
    predictor: Predictor,
    paths: Sequence[str],
    groups: Array,
    task: str,
    include_seen: bool = False,
) -> Unseen[Result]:
    """Call `function` as `Predictor.map` does, but without the seen images."""
    checkpoint = predictor.checkpoint
    seen = SeenImages.by(checkpoint)

    def run(records: Array, places: Array) -> Unseen[Result]:
        hashes = records["hash"]
        is_seen = seen.marks(hashes, groups[places])
        if not include_seen and is_seen.any():
            records, places = records[~is_seen], places[~is_seen]
        return Unseen(
            [function(records, places)] if len(places) else [],
            places.tolist(),
            int(is_seen.sum()),
            int(is_in(hashes, seen.hashes).sum()),
            bool(is_in(hashes, checkpoint.val_hashes).any()),
        )

    total = Unseen[Result]()
    for batch in predictor.map(run, paths, task):
        total.unreadable |= batch.unreadable
        if part := batch.result:
            total.results += part.results
            total.places += part.places
            total.seen += part.seen
            total.identical += part.identical
            total.has_held_out |= part.has_held_out
    return total


class Evaluated(NamedTuple, Generic[Result]):
    results: list[Result]
    paths: list[str]  # Of the images behind the results, with their groups.
    groups: Array
    split: str  # As `Evaluation` describes it.
    excluded: int
    unreadable: dict[str, str]


def evaluate_listing(
    function: Callable[[Array, Array], Result],
    predictor: Predictor,
    listing: Listing,
    include_seen: bool,
) -> Evaluated[Result]:
    """Run over a listing's unseen images, say what is left out, and refuse if nothing remains."""
    rule, monitor = predictor.checkpoint.settings.get("group"), predictor.monitor
    groups = group_keys(listing, rule, lambda _: None, required=False)
    found = map_unseen(function, predictor, listing.paths, groups, "Evaluating", include_seen)
    for path, cause in found.unreadable.items():
        monitor.unreadable(path, cause)
    if related := found.seen - found.identical:
        count = counted(related, "image")
        monitor.note(f"Counting {count} in one group with a training image as seen.")
    if not found.places and not found.seen:
        raise ImagerecError(f"No image in {listing.folder} could be read.")
    if not found.places:
        raise ImagerecError(
            f"The model was trained on all {counted(found.seen, 'image')} in {listing.folder},"
            " so they cannot show how it does on new ones. Evaluate on other images, or pass"
            " --include-seen for the training score."
        )
    return Evaluated(
        found.results,
        [listing.paths[place] for place in found.places],
        groups[found.places],
        "training" if found.seen and include_seen else _split_name(listing, found),
        0 if include_seen else found.seen,
        found.unreadable,
    )


def _split_name(listing: Listing, found: Unseen[Result]) -> str:
    split = listing.split
    if split == "train":  # The data is unsplit, but the folder may itself be a split.
        split = SPLIT_NAMES.get(os.path.basename(os.path.abspath(listing.folder)).lower(), split)
    if split != "train":
        return split
    return "held-out" if found.seen and found.has_held_out else "all"
