"""Fits a frozen backbone into `--time`. Nearly all of its time goes to computing features once."""

import math
import time

import numpy as np

from imagerec.inference.features import view_count
from imagerec.runtime.job import JobContext
from imagerec.training.initialise import pretrained_classifier
from imagerec.training.plan import Plan

FEATURES_SHARE = 0.7  # Of the time that is left. The rest is for decoding and for the head.
LEAST_SIDE, SIDE_STEP = 56, 14  # A ResNet takes any size, and DINOv2 whole patches.


def size_within_budget(plan: Plan, job: JobContext) -> tuple[int, int]:
    """Time the backbone at the plan's size, and shrink that: the cost follows the area."""
    classifier, rules = pretrained_classifier(plan, job), plan.preprocessing
    assert classifier and plan.settings.time
    budget, image = plan.settings.time, np.zeros((1, *rules.shape), rules.dtype)

    def seconds_for_one() -> float:
        started = time.perf_counter()
        classifier.stem(image)
        return time.perf_counter() - started

    def choose() -> tuple[int, int]:
        passes = plan.task.images * view_count(classifier, plan.augmentation)
        needed = passes * min(seconds_for_one() for _ in range(3)) / job.pool.size / job.processes
        scale = math.sqrt(max(0, FEATURES_SHARE * (budget - job.seconds)) / needed)
        if scale >= 1:
            return rules.width, rules.height
        side = max(LEAST_SIDE, int(scale * rules.width) // SIDE_STEP * SIDE_STEP)
        job.monitor.inform(f"Reading the images at {side}×{side} pixels, to fit into --time.")
        return side, side

    return job.once(choose)
