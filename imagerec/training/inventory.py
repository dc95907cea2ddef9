"""The first step of training: which images there are, and with what labels."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from imagerec.data.sources.listing import LAYOUT, Listing, Source
from imagerec.data.sources.summary import describe
from imagerec.data.sources.walk import natural_order
from imagerec.errors import ImagerecError
from imagerec.models.heads.head import Head
from imagerec.models.heads.multi_label import MultiLabel
from imagerec.models.heads.single_label import SingleLabel
from imagerec.runtime.job import JobContext


@dataclass(frozen=True)
class Inventory:
    """The listings that a run reads. The test split is never among them."""

    train: Listing
    validation: Listing | None = None  # The data's own; without it, images are held out.
    unlabelled: Listing | None = None
    has_empty_validation: bool = False

    def __post_init__(self) -> None:
        if len(self.classes) == 1 and self.train.tags is None:
            only = f"{self.train.folder} has only one class, '{self.classes[0]}'"
            raise ImagerecError(f"{only}, and a classifier needs two.", *LAYOUT)

    @cached_property
    def classes(self) -> list[str]:
        tags = self.train.tags
        names = set(self.train.labels if tags is None else chain.from_iterable(tags))
        return sorted(names - {""}, key=natural_order)

    @property
    def head(self) -> Head:
        return (SingleLabel if self.train.tags is None else MultiLabel)(self.classes)


def list_images(source: Source, job: JobContext, unlabelled: Source | None = None) -> Inventory:
    if "train" not in source.splits:
        raise ImagerecError(f"{source.root} has no training split.", *LAYOUT)
    train = source.listing("train")
    validation = source.listing("validation") if "validation" in source.splits else None
    listings = (
        validation if validation and validation.paths else None,
        unlabelled.listing("train") if unlabelled else None,
    )
    job.require_same(
        lambda: [one and one.digest() for one in (train, *listings)], "files or labels"
    )
    for line in describe([train, validation], unread=["test"] * ("test" in source.splits)):
        job.monitor.inform(line)
    return Inventory(train, *listings, has_empty_validation=bool(validation and not listings[0]))
