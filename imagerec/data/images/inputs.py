"""What a program may pass as images, and how one is told from many."""

import io
import os
from collections.abc import Iterable, Sequence
from numbers import Number
from typing import Any, cast

import numpy as np
from PIL import Image

from imagerec.data.images import arrays
from imagerec.data.images.decode import ImageInput
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.errors import ImagerecError

__all__ = ["ImageInput", "as_images", "name_of"]

_NEVER_MANY = (str, os.PathLike, bytes, bytearray, memoryview, Image.Image)


def as_images(
    given: ImageInput | Iterable[ImageInput], rules: Preprocessing | None = None, many: bool = False
) -> Sequence[ImageInput]:
    """Return a sequence of images, each of which can be decoded any number of times.

    Paths become strings, and an array of images stays one array, with four axes. A model's `rules`
    settle the layout and the scale of arrays; without them, the arrays are read as a training set.
    With `many`, the first axis of an array always counts images, as in scikit-learn.
    """
    items: Any = given
    if isinstance(given, _NEVER_MANY) or hasattr(given, "read"):
        items = [given]
    elif hasattr(given, "__array__") or _is_nested_numbers(given):
        items = _as_array(given)
        if items.dtype.kind not in "OU":
            batch = arrays.as_batch(items, rules, many)
            batch = arrays.for_model(batch, rules) if rules else arrays.for_training([batch])[0]
            return cast(Sequence[ImageInput], batch)
        items = items.ravel().tolist()
    elif not isinstance(given, Iterable):
        items = [given]

    images: list[Any] = [item if type(item) is str else _as_image(item, rules) for item in items]
    if not rules:
        places = [place for place, image in enumerate(images) if isinstance(image, np.ndarray)]
        converted = arrays.for_training([images[place] for place in places])
        for place, array in zip(places, converted, strict=True):
            images[place] = array
    return images


def name_of(image: ImageInput, place: int) -> str:
    """Return the path, or a name for messages that gives the image's place in its sequence."""
    return image if isinstance(image, str) else f"<image {place}>"


def _as_image(item: Any, rules: Preprocessing | None) -> Any:
    if isinstance(item, str | os.PathLike):
        return str(os.fsdecode(item))
    if isinstance(item, _NEVER_MANY):
        return item
    if isinstance(item, io.TextIOBase):
        raise ImagerecError("An image file is open as text. Open it with mode 'rb'.")
    if hasattr(item, "read"):
        if getattr(item, "closed", False):
            raise ImagerecError("An image file is already closed. Pass it while it is open.")
        if hasattr(item, "seekable") and item.seekable():
            return item
        if isinstance(item, io.IOBase) or not hasattr(item, "file"):
            return item.read()  # A stream can be read only once.
        return _as_image(item.file, rules)  # Web frameworks wrap an upload's file.
    if hasattr(item, "__array__") or _is_nested_numbers(item):
        array = _as_array(item)
        batch = arrays.as_batch(array, rules, many=False)
        if len(batch) == 1:
            return arrays.for_model(batch[0], rules) if rules else batch[0]
        raise ImagerecError(
            f"An array of shape {array.shape} in a list is not one image."
            " Pass each as (height, width) or (height, width, channels)."
        )
    raise ImagerecError(
        f"An object of type {type(item).__name__} is not an image. Pass a path, a PIL image,"
        " a NumPy array, a file's bytes or an open binary file, or a list of those."
    )


def _is_nested_numbers(value: object) -> bool:
    """Tell pixels in plain lists, as JSON gives them, from a list of images."""
    if not (isinstance(value, list | tuple) and value):
        return False
    return isinstance(value[0], Number) or _is_nested_numbers(value[0])


def _as_array(value: object) -> Any:
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        raise ImagerecError(f"The images cannot be read as one NumPy array: {error}") from None
