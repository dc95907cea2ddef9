"""What a sample of the training images shows, and the preprocessing that follows from it."""

from dataclasses import dataclass
from statistics import median

from imagerec.data.images import survey
from imagerec.data.images.picture import Picture
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.sources.arrays import images_of
from imagerec.data.sources.listing import Listing
from imagerec.models.catalogue import family_of
from imagerec.runtime.backend import Array
from imagerec.settings.values import Settings

_SAMPLE_SIDE = 32  # Large JPEGs may be decoded this small, since their header gives their size.
_CHANNELS = {None: None, "grey": 1, "rgb": 3}


@dataclass(frozen=True)
class Survey:
    sample: list[Picture]
    traits: Array  # The sizes, colours and ranges of the sample or, once they are read, of all.

    @property
    def shorter_side(self) -> int:
        """The median, in pixels."""
        return int(median([min(picture.size) for picture in self.sample] or [0]))

    def preprocessing(self, settings: Settings) -> Preprocessing:
        family = family_of(settings.kind)
        typical_size = survey.typical_size(self.sample, *family.size_range)
        width, height = settings.size or family.input_size(*typical_size)
        background = settings.background or survey.typical_background(self.sample)
        rules = Preprocessing(width, height, 1, settings.resize, background)
        return survey.fitted(rules, self.traits, family.channels or _CHANNELS[settings.color])


def survey_images(listing: Listing) -> Survey:
    sample = survey.sample_pictures(images_of(listing), _SAMPLE_SIDE)
    return Survey(sample, survey.traits_of(sample))
