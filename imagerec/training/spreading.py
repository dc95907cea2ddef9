"""Adds to a probe's training images those unlabelled ones whose neighbours suggest a label."""

from dataclasses import replace

import numpy as np

from imagerec.data.dataset import Dataset
from imagerec.data.hashes import distinct, is_in
from imagerec.errors import counted
from imagerec.models.model import mean_output
from imagerec.neighbours.spreading import spread_labels
from imagerec.runtime.backend import Array
from imagerec.runtime.job import JobContext
from imagerec.training.feeds import Feed


def with_pseudo_labels(feed: Feed, unlabelled: Dataset, job: JobContext) -> Feed | None:
    """Return the larger feed, or None if the labels that would be added could not be trusted."""

    def features(images: Dataset) -> Array:
        views = replace(feed, images=images).views
        return images.map_batches(lambda some: mean_output([], views(some)), 4096, job.pool)

    labelled = feed.images
    unlabelled = unlabelled[~is_in(unlabelled.hashes, distinct(labelled.hashes))]
    places = targets = np.empty(0, np.intp)
    if unlabelled and labelled.targets.ndim == 1:  # Only classes spread; tags do not.
        known, unknown = features(labelled), features(unlabelled)
        places, targets = job.once(
            lambda: spread_labels(known, labelled.targets, unknown, job.pool)
        )
    if not len(places):
        job.monitor.inform("The unlabelled images would not improve this model, so none is used.")
        return None
    job.monitor.inform(
        f"Adding {counted(len(places), 'unlabelled image')}, labelled by the model from their"
        " neighbours. An out-of-fold score leaves out their gain."
    )
    return replace(feed, images=labelled.joined(replace(unlabelled[places], targets=targets)))
