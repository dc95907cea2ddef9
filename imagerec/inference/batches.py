"""Decodes images and runs a model over them, batch by batch and on all cores."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from imagerec.data.images.inputs import ImageInput
from imagerec.data.images.preprocessing import Preprocessing
from imagerec.data.images.stream import Decoded, decode_files, in_batches
from imagerec.models.model import Model
from imagerec.runtime.threads import ThreadPool


def map_decoded[Result](
    function: Callable[[int, Decoded], Result],
    images: Sequence[ImageInput],
    model: Model,
    preprocessing: Preprocessing,
    threads: int | None,
    fitting: bool = False,
) -> Iterator[Result]:
    """Yield `function` of each batch and of its first image's place, in order.

    `function` may run in several threads at once. Between results, BLAS is as the caller set it.
    """
    size = model.batch_size(len(images))
    starts = range(0, len(images), size)

    def decode(part: Sequence[ImageInput], processes: int | None) -> Iterator[Decoded]:
        return in_batches(decode_files(part, preprocessing, processes, fitting), size)

    def decode_and_run(start: int) -> Result:
        return function(start, next(decode(images[start : start + size], 1)))

    if len(starts) == 1:  # Starting threads would take longer than one small image does.
        yield function(0, next(decode(images, threads)))
    elif model.has_engine:  # Both halves release the interpreter's lock, so they overlap.
        yield from ThreadPool(threads).stream(decode_and_run, starts)
    elif starts:
        batches, pool = zip(starts, decode(images, threads), strict=True), ThreadPool(threads)
        while group := list(islice(batches, 4 * pool.size)):
            with pool:
                results = pool.map(lambda batch: function(*batch), group)
            yield from results
