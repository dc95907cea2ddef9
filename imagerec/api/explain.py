"""`explain`: a heat map of what drove an answer."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from imagerec.api import DEFAULT_CHECKPOINT
from imagerec.checkpoint.format import Checkpoint, load
from imagerec.data.images.decode import decode
from imagerec.data.images.formats import Unreadable
from imagerec.data.images.inputs import ImageInput, as_images, name_of
from imagerec.data.images.preview import preview
from imagerec.data.sources.walk import class_name
from imagerec.errors import ImagerecError, SettingsError, suggestion
from imagerec.inference.attribution import evidence
from imagerec.outputs.ownership import output_path
from imagerec.outputs.purposes import HEAT_MAP
from imagerec.runtime.backend import Array
from imagerec.runtime.extras import require
from imagerec.runtime.files import PathLike, replacing
from imagerec.runtime.threads import ThreadPool

SHOWN_SIDE = 448


class Explanation(NamedTuple):
    label: str
    probability: float
    heat: Array  # For each pixel of the network's input: above 0 for the label, below 0 against.


def explain(
    image: ImageInput,
    checkpoint: PathLike | Checkpoint = DEFAULT_CHECKPOINT,
    *,
    out: PathLike | None = None,
    label: str | None = None,
    overwrite: bool = False,
    threads: int | None = None,
) -> Explanation:
    """Explain `label`, or else the best class or tag. Draw the heat map if `out` is given."""
    model = load(checkpoint)
    classifier, rules = model.classifier, model.preprocessing
    if len(given := as_images(image, rules)) != 1:
        raise ImagerecError(f"explain takes one image, not {len(given):,}. Call it for each.")
    image = given[0]
    if out:
        require("report", "A heat map")
        output_path(out, HEAT_MAP, "--out", overwrite, [image], classifier.classes)
    if label is not None and (label := class_name(label)) not in classifier.classes:
        raise SettingsError(f"There is no class '{label}'. {suggestion(label, classifier.classes)}")
    try:
        rules.check_range(picture := decode(image, rules.least_side))
    except Unreadable as cause:
        raise ImagerecError(f"Cannot read {name_of(image, 0)}: {cause}.") from None

    pixels = rules(picture)
    with ThreadPool(threads) as pool:
        (probabilities,) = classifier.head.probabilities(logits := classifier.logits(pixels[None]))
        (answer,) = classifier.head.answers(logits, 1)
        number = classifier.classes.index(label or answer.top[0].label)
        heat = evidence(classifier, pixels, number, pool)
    result = Explanation(classifier.classes[number], float(probabilities[number]), heat)
    if out:
        from imagerec.report.figures import heat_map

        shown = preview(image, rules, SHOWN_SIDE)
        if rules.resize != "stretch":  # Frame it as the network saw it, so that the heat lines up.
            scale = SHOWN_SIDE / max(rules.width, rules.height)
            width, height = (max(1, round(side * scale)) for side in (rules.width, rules.height))
            framing = replace(rules, width=width, height=height, channels=3)
            shown = framing(picture._replace(pixels=shown, opacity=None)).astype(np.uint8)
        title = f"{result.label} ({result.probability:.1%})"
        with replacing(out) as file:
            file.write(heat_map(shown, heat, title, HEAT_MAP.mark))
    return result
