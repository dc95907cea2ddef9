"""Measure unfamiliar images, clusters and label spreading."""

import os
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
from measure import HERE, PYTHON, best_seconds, judge, main, run
from PIL import Image

import imagerec
from imagerec.data.cache import Cache
from imagerec.inference.predictor import Predictor
from imagerec.models.components import whitening
from imagerec.models.familiarity import Familiarity, Sample
from imagerec.neighbours.lookalikes import cluster_lookalikes
from imagerec.neighbours.vectors import LEADING_FEATURES
from imagerec.runtime.threads import ThreadPool
from imagerec.training.embedding import COMPONENTS, SAMPLE_IMAGES

PHOTO_SETS = ("flowers", "aerial", "groceries", "solar")
DRAWS, LABELS = 5, 3


def link(path, folder):
    os.makedirs(folder, exist_ok=True)
    Path(folder, f"{path.parent.name}-{path.name}").symlink_to(path)


def flagged(images):
    return np.mean([one.unfamiliar for one in imagerec.predict(images)])


def judge_blanks_and_noise(name, side):
    blanks = [Image.new("RGB", (side, side), one) for one in ("black", "grey", "white", "red")]
    noise = np.random.default_rng(0).integers(256, size=(20, side, side, 3), dtype=np.uint8)
    judge(f"{name}: blanks and noise flagged", flagged([*blanks, *noise]), at_least=1)


def unfamiliar_photos(data):
    for name in PHOTO_SETS:
        imagerec.train(data / name)
        with Cache(Path("features")) as cache:  # The models share their backbone's features.
            predictor = Predictor(imagerec.load("model.npz"), cache=cache)
            flags = {one: flags_of(predictor, data / one / "test") for one in PHOTO_SETS}
        judge(f"{name}: own test images flagged", flags.pop(name).mean(), at_most=0.03)
        judge(f"{name}: other sets flagged", np.hstack([*flags.values()]).mean(), at_least=0.95)
        judge_blanks_and_noise(name, 224)


def flags_of(predictor, folder):
    files = list(map(str, folder.glob("*/*")))
    return predictor.map_all(lambda records: predictor.outputs(records).unfamiliar, files, "")


def slowdown(data):
    """Time `predict` on files, with the summary of the training images and without it."""
    for name, model, step in (
        ("fashion", "mlp", 1),
        ("fashion", "cnn", 2),
        ("flowers", "auto", 15),
    ):
        options = {} if model == "auto" else {"epochs": 1}
        files = sorted((data / name / "test").glob("*/*"))[::step]
        for path in files:
            link(path, f"{model}/{path.parent.name}")
        imagerec.train(model, model=model, **options)
        models = imagerec.load("model.npz"), imagerec.load("model.npz")
        models[1].classifier.familiarity = None
        with_summary, without = best_seconds(
            *(lambda one=one, files=files: list(imagerec.predict(files, one)) for one in models)
        )
        judge(
            f"{model}: share added to the time of predict", with_summary / without - 1, at_most=0.05
        )


def withheld_classes(data):
    """Summarise all classes but one, and count how much of that one's test images is flagged."""
    for name in PHOTO_SETS:
        parts = [imagerec.embed(data / name / one, model="auto") for one in ("train", "test")]
        train, test = (one.features for one in parts)
        known, asked = (np.array([Path(path).parent.name for path in one.paths]) for one in parts)
        shares = []
        for withheld in np.unique(asked):
            keys, new = np.flatnonzero(known != withheld), test[asked == withheld]
            no_pixels = np.zeros((len(train), 1, 1, 1))
            summary = Familiarity.fit(Sample(train[keys], no_pixels, keys, keys), None, True)
            shares.append(summary.is_unfamiliar(new, no_pixels[: len(new)]).mean())
        judge(f"{name}: images of a withheld class flagged", np.mean(shares))


def unfamiliar_small(data):
    for model in ("mlp", "cnn"):
        imagerec.train(data / "fashion", model=model)
        judge(f"{model}: own test images flagged", flagged(data / "fashion/test"), at_most=0.03)
        judge(f"{model}: MNIST flagged", flagged(data / "mnist/test"), at_least=0.6)
        judge_blanks_and_noise(model, 28)


def naming(data):
    """Name each cluster after its commonest class, and train on that."""
    for name, count, target in (("flowers", 20, 0.92), ("aerial", 84, 0.88)):
        found = imagerec.cluster(data / name, name, clusters=count, link=True)
        for cluster, paths in found.clusters.items():
            ((label, _),) = Counter(Path(one).parent.name for one in paths).most_common(1)
            os.renames(Path(name, cluster), Path(name, label, cluster))
        imagerec.train(name)
        tests = list(imagerec.predict(data / name / "test"))  # A class may have got no cluster.
        accuracy = np.mean([one.label == Path(one.path).parent.name for one in tests])
        judge(f"{name}: accuracy from {count} named clusters", accuracy, at_least=target)


def spreading(data):
    for name, target in (("flowers", 2), ("aerial", 5), ("groceries", None), ("solar", None)):
        gains = []
        for draw in range(DRAWS):
            random = np.random.default_rng(draw)
            for folder in sorted((data / name / "train").iterdir()):
                for place, path in enumerate(random.permutation(sorted(folder.iterdir()))):
                    link(path, f"draw/few/{folder.name}" if place < LABELS else "draw/rest")
            scores = []
            for unlabelled in (None, "draw/rest"):
                imagerec.train("draw/few", unlabelled=unlabelled)
                scores.append(imagerec.evaluate(data / name / "test").accuracy)
            gains.append(100 * (scores[1] - scores[0]))
            shutil.rmtree("draw")
        judge(f"{name}: points gained with {LABELS} labels a class", np.mean(gains), target)


def many_features(count=100_000):
    """Subjects that overlap, in a space whose directions matter less and less."""
    random = np.random.default_rng(0)
    rows = random.standard_normal((count, LEADING_FEATURES), np.float32)
    subjects = random.standard_normal((100, LEADING_FEATURES), np.float32)
    for block in np.array_split(rows, 100):
        block += subjects[random.integers(len(subjects), size=len(block))]
    rows /= np.sqrt(np.arange(1, LEADING_FEATURES + 1, dtype=np.float32))
    return rows


def components(rows):
    weight, bias = whitening(rows[:SAMPLE_IMAGES], COMPONENTS, 0, np.random.default_rng(0))
    return rows @ weight + bias


def cluster_features(rows, count):
    with ThreadPool() as pool:
        return cluster_lookalikes(components(rows), count, np.random.default_rng(0), pool)


def speed(_):
    """scikit-learn gets the same principal components, which makes it several times quicker."""
    from sklearn.cluster import KMeans

    program = "import unlabelled as u; u.cluster_features(u.many_features(), 200)"
    judge("100,000 images: peak MB", run(PYTHON, "-c", program, cwd=HERE).peak_mb, at_most=1000)
    rows = many_features()
    for count in (20, 200):
        ours, theirs = best_seconds(
            lambda count=count: cluster_features(rows, count),
            lambda count=count: KMeans(count, random_state=0).fit(components(rows)),
            runs=2,
        )
        judge(f"100,000 images, {count} clusters: seconds", ours)
        judge(f"100,000 images, {count} clusters: against scikit-learn", ours / theirs, at_most=2)


if __name__ == "__main__":
    benchmarks = (
        unfamiliar_photos,
        unfamiliar_small,
        slowdown,
        withheld_classes,
        naming,
        spreading,
        speed,
    )
    main(__doc__, {one.__name__: one for one in benchmarks})
