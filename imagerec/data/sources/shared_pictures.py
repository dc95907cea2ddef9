"""A picture that lies in several class folders is one image, with all their tags."""

from collections import defaultdict

from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.images.stream import decode_files
from imagerec.data.sources.listing import Listing


def with_shared_pictures_merged(listing: Listing) -> Listing:
    """Keep the first file of each picture. Unreadable files stay, to be reported in their turn."""
    pictures: list[int | str] = []
    for records, faults in decode_files(listing.paths, Preprocessing(1, 1, 1), None, fitting=True):
        hashes = iter(records["hash"].tolist())
        pictures += [
            f"file {len(pictures) + n}" if why else next(hashes) for n, why in enumerate(faults)
        ]
    tags, first = defaultdict[int | str, set[str]](set), dict[int | str, int]()
    for place, (picture, own) in enumerate(zip(pictures, listing.tags or (), strict=True)):
        tags[picture].update(own)
        first.setdefault(picture, place)
    merged = listing.only([first[picture] == place for place, picture in enumerate(pictures)])
    merged.set_tags([tuple(sorted(all_tags)) for all_tags in tags.values()])
    return merged
