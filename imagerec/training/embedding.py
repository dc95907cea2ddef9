"""Features without a trained model: a backbone's, or principal components of the pixels."""

from dataclasses import dataclass, replace

import numpy as np

from imagerec.data.cache import Cache
from imagerec.data.dataset import Dataset
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.sources.listing import Listing
from imagerec.errors import ImagerecError
from imagerec.models.components import whitening
from imagerec.neighbours.vectors import LEADING_FEATURES, map_blocks
from imagerec.runtime.backend import Array, random_stream
from imagerec.runtime.job import JobContext
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.declarations import AUTO, PRETRAINED
from imagerec.settings.kinds import choice, read_value
from imagerec.settings.values import Settings
from imagerec.training.choice import candidates
from imagerec.training.inventory import Inventory
from imagerec.training.prepare import plan_and_load
from imagerec.training.survey import survey_images

PIXELS = "pixels"
COMPONENTS, SAMPLE_IMAGES = 64, 4000


@dataclass(frozen=True)
class BareFeatures:
    """The readable images, in an order that is set by their content."""

    images: Dataset
    unreadable: dict[str, str]  # Path to cause.
    preprocessing: Preprocessing
    model: str

    def whole(self, chosen: Array, pool: ThreadPool) -> Array:
        """Return all of a backbone's features for the chosen images, or else their components."""
        if not self.images.has_features:
            return self.components(pool)[chosen]
        features: Array = self.images.records["features"][self.images.rows[chosen], 0]
        return features

    def components(self, pool: ThreadPool) -> Array:
        """Return each image's principal components, which suffice to judge likeness."""
        count, random = len(self.images), random_stream(0)
        sample = self._rows(random.permutation(count)[:SAMPLE_IMAGES])
        weight, bias = whitening(sample, min(COMPONENTS, sample.shape[1]), 0, random)
        return map_blocks(lambda some: self._rows(some) @ weight + bias, count, pool)

    def _rows(self, chosen: Array | slice) -> Array:
        images = self.images
        if not images.has_features:
            pixels = images.pixels(chosen)
            return pixels.reshape(len(pixels), -1).astype(np.float32)
        features: Array = images.records["features"][images.rows[chosen], 0, :LEADING_FEATURES]
        return features


def read_choice(model: str, weights: object, size: object) -> Settings:
    """`pixels` reads the images as the MLP would."""
    model = read_value("model", choice(AUTO, PIXELS, *PRETRAINED), model)
    kind = {AUTO: None, PIXELS: "mlp"}.get(model, model)
    return Settings.read({"model": kind, "weights": weights, "size": size})


def bare_features(
    listing: Listing, settings: Settings, cache: Cache, job: JobContext
) -> BareFeatures:
    """Read the images through the cache that `train` uses, and name those that cannot be read."""
    if settings.model == AUTO:
        suited = (model for model, _ in candidates(settings, survey_images(listing)))
        usable = PRETRAINED if settings.weights else ("mlp", *PRETRAINED)
        settings = replace(settings, model=next(one for one in suited if one in usable))
    plan, examples = plan_and_load(settings, Inventory(listing), cache, job)
    for path, cause in examples.unreadable.items():
        job.monitor.unreadable(path, cause)
    if not examples.train:
        raise ImagerecError("No image could be read.")
    model = settings.model if examples.pretrained else PIXELS
    return BareFeatures(examples.train, examples.unreadable, plan.preprocessing, model)
