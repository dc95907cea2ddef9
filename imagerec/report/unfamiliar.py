"""How many of some images are unlike those that a model was trained on."""

from typing import NamedTuple

from imagerec.errors import counted
from imagerec.models.familiarity import FALSE_ALARMS, shows_change


class Unfamiliar(NamedTuple):
    paths: list[str]
    images: int  # How many were looked at: one or more.

    @property
    def share(self) -> float:
        return len(self.paths) / self.images

    @property
    def sentence(self) -> str:
        return (
            f"Unlike the training images: {len(self.paths):,} of {counted(self.images, 'image')}"
            f" ({self.share:.1%}). About {FALSE_ALARMS:.0%} or fewer is usual."
        )

    @property
    def remarks(self) -> list[str]:
        if not shows_change(len(self.paths), self.images):
            return []
        return [
            f"The data has changed: {self.share:.0%} of these images are unfamiliar, as after a new"
            " camera, lighting or subject. Do not rely on the answers until the model is trained"
            " on images like these."
        ]
