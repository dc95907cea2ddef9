"""How well `check` finds planted faults, and what its report costs."""

import random
import shutil
from pathlib import Path

from measure import imagerec, judge, main
from PIL import Image


def wrong_labels(data):
    chance, files = random.Random(0), sorted((data / "fashion/train").glob("*/*"))
    classes = sorted({file.parent.name for file in files})
    changed = set(chance.sample(files, len(files) // 20))
    for name in classes:
        Path("noisy", name).mkdir(parents=True)
    for file in files:
        others = [name for name in classes if name != file.parent.name]
        label = chance.choice(others) if file in changed else file.parent.name
        shutil.copy(file, Path("noisy", label))
    suspects = imagerec("check", "noisy", "--json").json["suspects"][:1000]
    names = {file.name for file in changed}
    found = sum(Path(suspect["path"]).name in names for suspect in suspects)
    judge("Share of the first 1,000 suspects whose label was changed", found / 1000, 0.85)


def copies(data):
    shutil.copytree(data / "flowers/train", "planted")
    originals = random.Random(0).sample(sorted(Path("planted").glob("*/*")), 200)
    for file in originals:
        with Image.open(file) as photo:
            photo.resize((photo.width // 2, photo.height // 2)).save(
                file.with_stem("half-" + file.stem)
            )
    sets = imagerec("check", "planted", "--json").json["duplicates"]
    names = [{Path(path).name.removeprefix("half-") for path in one["paths"]} for one in sets]
    planted = sum(len(one) == 1 for one in names)
    judge("Share of 200 half-size copies found", planted / len(originals), at_least=0.95)
    judge("Share of the reported sets that were planted", planted / len(sets), at_least=0.95)


def speed(data):
    small, large = (imagerec("check", data / part).seconds for part in ("fashion/test", "fashion"))
    judge("check on 70,000 images, seconds", large, at_most=30)
    judge("  against 10,000", large / small, at_most=7)
    imagerec("train", data / "fashion")
    judge(
        "evaluate --report, seconds",
        imagerec("evaluate", data / "fashion", "--report", "r.html").seconds,
    )
    judge("  the page for 10,000 images, MB", Path("r.html").stat().st_size / 1e6, at_most=5)


if __name__ == "__main__":
    main(__doc__, {"wrong-labels": wrong_labels, "copies": copies, "speed": speed})
