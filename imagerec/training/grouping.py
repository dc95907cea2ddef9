"""Finds the images that must stay on one side of every split: copies, and likely groups."""

from dataclasses import replace

import numpy as np

from imagerec.data.dataset import Dataset
from imagerec.data.sources.listing import Listing
from imagerec.data.splits.copies import find_copies
from imagerec.data.splits.groups import group_keys
from imagerec.data.splits.likely import likely_rule, subfolder_rule
from imagerec.data.splits.thumbnails import thumbnails
from imagerec.errors import counted
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.runtime.threads import ThreadPool
from imagerec.training.inventory import Inventory
from imagerec.training.load import Examples
from imagerec.training.plan import Plan

COMMON_TAGS = 10  # Images that have one set of tags.


def group_examples(
    plan: Plan, inventory: Inventory, examples: Examples, job: JobContext
) -> Examples:
    """Give the images their thumbnails, sets of copies and, unless a rule was given, groups."""
    if (rule := plan.settings.group) == "none":
        return examples
    listings, tell = (
        (inventory.train, inventory.validation, inventory.unlabelled),
        job.monitor.inform,
    )
    datasets = [
        _with_thumbnails(images, job.pool)
        for images in (examples.train, examples.validation, examples.unlabelled)
    ]
    if not rule:
        rule = likely_rule(inventory.train, tell) or subfolder_rule(
            inventory.train, datasets[0].paths.tolist(), datasets[0].thumbnails, tell
        )
        if rule:
            datasets = [_grouped(*pair, rule) for pair in zip(datasets, listings, strict=True)]
    train = _with_copies(datasets[0], plan, job)
    if copied := int(np.count_nonzero(train.copies)):
        tell(
            f"Keeping {counted(copied, 'image')} with their near copies, in"
            f" {counted(int(train.copies.max()), 'set')}. To stop this, pass --group none."
        )
    return replace(
        examples, train=train, validation=datasets[1], unlabelled=datasets[2], group=rule
    )


def _with_thumbnails(images: Dataset, pool: ThreadPool) -> Dataset:
    def of(chosen: Array) -> Array:
        if images.has_features:  # Their full pixels are not kept.
            stored: Array = images.records["thumbnail"][images.rows[chosen]]
            return stored
        return thumbnails(images.pixels(chosen))

    size = max(1, (1 << 22) // images.records.itemsize)
    return replace(images, thumbnails=images.map_batches(of, size, pool)) if images else images


def _with_copies(images: Dataset, plan: Plan, job: JobContext) -> Dataset:
    def summaries(chosen: Array) -> Array:
        stored = images.records["features"][:, 0]  # The first view. A class token comes first.
        return np.array(stored.reshape(len(stored), -1)[images.rows[chosen], plan.global_features])

    features = images.map_batches(summaries, 4096, job.pool) if images.has_features else None
    labels = _class_numbers(images) if plan.head.classes else None
    copies = job.once(lambda: find_copies(images.thumbnails, features, job.pool, labels))
    return replace(images, copies=copies)


def _class_numbers(images: Dataset) -> Array:
    """Each common set of tags counts as a class, and the rare sets together as one more."""
    _, numbers, sizes = np.unique(images.label_keys, return_inverse=True, return_counts=True)
    return np.where((sizes[numbers] >= COMMON_TAGS) | (images.targets.ndim == 1), numbers + 1, 0)


def _grouped(images: Dataset, listing: Listing | None, rule: str) -> Dataset:
    if not listing:
        return images
    keys = group_keys(listing, rule, lambda _: None, required=False)
    by_path = dict(zip(listing.paths, keys, strict=True))
    return replace(images, groups=np.array([by_path[path] for path in images.paths], np.uint64))
