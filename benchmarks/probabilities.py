"""Whether stated probabilities can be believed, and how well several tags an image are learned."""

import random
import shutil
from pathlib import Path

import numpy as np
from measure import imagerec, judge, main
from PIL import Image

DRAWS = 5


def rare_class(_):
    """Noise, with two slightly brighter rows in a defect. No model can tell them apart well."""
    for every in (5, 20, 50):
        gaps, recalls = [], []
        for seed in range(DRAWS):
            noise, data = np.random.default_rng(seed), Path(f"{every}-{seed}")
            for split, n in ((split, n) for split in ("train", "test") for n in range(2000)):
                pixels = noise.integers(0, 100, (8, 8), np.uint8)
                pixels[:2] += 12 * (is_defect := n % every == 0)
                folder = data / split / ("defect" if is_defect else "good")
                folder.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels).save(folder / f"{n}.png")
            imagerec("train", data, "--overwrite")
            classes = imagerec("evaluate", data, "--json").json["classes"]
            gaps.append(max(one["calibration_error"] or 0 for one in classes.values()))
            recalls.append(classes["defect"]["recall"])
        judge(
            f"1 defect in {every}: worst class's calibration error, mean",
            np.mean(gaps),
            at_most=0.1,
        )
        judge(f"  the highest of {DRAWS} draws", max(gaps))
        judge("  recall of defects, mean", np.mean(recalls))


def few_photos(data):
    errors = []
    for seed in range(DRAWS):
        for folder in sorted((data / "flowers/train").iterdir()):
            (few := Path(str(seed), folder.name)).mkdir(parents=True)
            for file in random.Random(seed).sample(sorted(folder.iterdir()), 5):
                shutil.copy(file, few)
        imagerec("train", seed, "--overwrite")
        errors.append(imagerec("evaluate", data / "flowers", "--json").json["calibration_error"])
    judge("Five flower photos a class: calibration error, mean", np.mean(errors), at_most=0.08)
    judge(f"  the highest of {DRAWS} draws", max(errors))


def tags(data):
    labelled = data / "aerial", "--labels", data / "aerial/tags.csv"
    judge("Training on aerial's tags, seconds", imagerec("train", *labelled).seconds)
    scores = imagerec("evaluate", *labelled, "--json").json
    judge("  mean average precision", scores["mean_average_precision"], at_least=0.965)
    judge("  micro F1", scores["micro_f1"], at_least=0.89)
    judge("  macro F1", scores["macro_f1"])
    judge("  calibration error", scores["calibration_error"])


if __name__ == "__main__":
    main(__doc__, {"rare-class": rare_class, "few-photos": few_photos, "tags": tags})
