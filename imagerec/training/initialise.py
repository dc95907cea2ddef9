"""Builds a plan's network and gives it its starting weights."""

import math

import numpy as np

from imagerec.data.dataset import Dataset
from imagerec.models.backbones.pretrained import Pretrained
from imagerec.models.catalogue import family_of
from imagerec.models.classifier import Classifier
from imagerec.nn.network import Network
from imagerec.nn.parameters import Role
from imagerec.runtime.backend import random_stream
from imagerec.runtime.job import JobContext
from imagerec.training.plan import Plan

SAMPLE_IMAGES, SAMPLE_VALUES = 4000, 1 << 23  # At most, for fitting the stem.


def initial_network(plan: Plan, images: Dataset, job: JobContext) -> Network:
    """Fit the frozen stem to a sample of the images, and draw the other weights."""
    design, random = plan.design(), random_stream(plan.settings.seed)
    network = Network(design.layers, plan.task.shape)
    count = min(SAMPLE_IMAGES, max(16, SAMPLE_VALUES // math.prod(plan.task.shape)))
    sample = random.permutation(len(images))[:count]
    design.prepare(network, images.fetched(sample).pixels(sample), random)
    network.initialise(random)
    # All processes take one fit, since another CPU may give a principal component the other sign.
    frozen = [parameter for parameter in network.parameters if parameter.role == Role.FROZEN]
    values = job.once(lambda: [parameter.value for parameter in frozen])
    for parameter, value in zip(frozen, values, strict=True):
        parameter.value = value
    return network


def pretrained_classifier(plan: Plan, job: JobContext) -> Classifier | None:
    """Build the plan's network if it starts from published weights, and so needs no images."""
    if not isinstance(family := family_of(plan.settings.kind), Pretrained):
        return None
    if not plan.initial:
        job.once(lambda: family.fetch_weights(plan.settings, job.monitor).path)
    design, random = plan.design(), random_stream(plan.settings.seed)
    network = Network(design.layers, plan.task.shape)
    design.prepare(network, np.empty((0, *plan.task.shape)), random)
    network.initialise(random)
    return plan.classifier(network)
