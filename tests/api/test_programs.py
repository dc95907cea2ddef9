"""What a camera loop, a notebook or a web service needs: images in memory, and threads."""

import io
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from helpers import write_classes
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from threadpoolctl import threadpool_info, threadpool_limits

import imagerec
from imagerec import ImagerecError, SettingsError

PATH = Path("data/test/dog/1-000.png")
FORMS = {
    "PIL": lambda: Image.open(io.BytesIO(PATH.read_bytes())),
    "array": lambda: np.asarray(FORMS["PIL"]()),
    "floats": lambda: FORMS["array"]() / 255,
    "RGB": lambda: np.asarray(FORMS["PIL"]().convert("RGB")),
    "bytes": PATH.read_bytes,
    "file": lambda: io.BytesIO(PATH.read_bytes()),
}


@pytest.mark.parametrize("form", FORMS)
def test_an_image_in_memory_gets_the_answers_of_its_file(project, form):
    make, model = FORMS[form], imagerec.load("model.npz")
    (expected,), (found,) = (imagerec.predict(one, model, top_k=3) for one in (PATH, make()))
    assert found == expected._replace(path="<image 0>")
    assert_array_equal(imagerec.embed(make(), model).features, imagerec.embed(PATH, model).features)
    assert_array_equal(imagerec.explain(make(), model).heat, imagerec.explain(PATH, model).heat)
    assert [one.label for one in imagerec.predict([make(), "data/test/cat", make()], model)] == [
        "dog",
        *["cat"] * 8,
        "dog",
    ]


def test_bad_images_in_memory_are_named(project):
    good, bad = imagerec.predict([PATH.read_bytes(), b"no picture"])
    assert (good.label, bad.path, bad.label) == ("dog", "<image 1>", None)
    assert "not an image" in bad.error
    with pytest.raises(ImagerecError, match="channels"):
        imagerec.predict(np.zeros((2, 3, 12, 12), np.uint8))
    with pytest.raises(SettingsError, match="in memory"):
        imagerec.predict(PATH.read_bytes(), sort_into="sorted")
    assert list(imagerec.predict([])) == []


def test_threads_share_a_model_and_leave_blas_alone(project):
    model, random = imagerec.load("model.npz"), np.random.default_rng(0)
    batches = [random.integers(0, 256, (count, 12, 12), np.uint8) for count in (1, 5, 1500) * 3]

    def probabilities(batch):
        return [one.probability for one in imagerec.predict(batch, model)]

    def blas_threads():
        return {one["num_threads"] for one in threadpool_info() if one["user_api"] == "blas"}

    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as threads:
        for batch, found in zip(batches, list(threads.map(probabilities, batches)), strict=True):
            assert_allclose(found, probabilities(batch), atol=1e-6)
        next(unfinished := imagerec.predict(batches[2], model))
        assert blas_threads() == {2}
    assert len(list(unfinished)) == 1499


@pytest.fixture
def examples():
    paths = write_classes("data", 20)
    return np.stack([np.asarray(Image.open(io.BytesIO(one.read_bytes()))) for one in paths]), paths


def test_the_estimator_trains_the_model_that_train_does_and_writes_only_on_save(examples, run):
    images, paths = examples
    labels, before = [path.parent.name for path in paths], set(Path().rglob("*"))
    estimator = imagerec.ImageClassifier(epochs=8).fit(images, labels)
    assert set(Path().rglob("*")) == before
    assert estimator.score(paths, labels) == 1
    estimator.save("mine.npz")
    imagerec.train("data", epochs=8)
    assert Path("mine.npz").read_bytes() == Path("model.npz").read_bytes()
    assert "12 held-out images" in run("evaluate", "data", "--checkpoint", "mine.npz").stdout
    with pytest.raises(ImagerecError, match="--overwrite"):
        estimator.save(paths[0].rename("picture.npz"))


def test_the_estimators_labels_keep_their_type_and_order(examples):
    images, labels = examples[0], np.repeat([10, -1, 2], 20)
    estimator = imagerec.ImageClassifier().fit(images.reshape(60, -1) / 255, labels)
    estimator = pickle.loads(pickle.dumps(estimator))
    assert estimator.classes_.tolist() == [-1, 2, 10]
    assert_array_equal(estimator.predict(images), labels)
    probabilities = estimator.predict_proba(images)
    assert_array_equal(estimator.classes_[probabilities.argmax(axis=1)], labels)
    assert_allclose(probabilities.sum(axis=1), 1)


def test_the_estimator_inside_scikit_learn(examples):
    from sklearn.base import clone, is_classifier
    from sklearn.model_selection import GridSearchCV, cross_val_score
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import FunctionTransformer

    (images, paths), labels = examples, np.repeat(["cat", "dog", "fox"], 20)
    estimator = imagerec.ImageClassifier(hidden=[8], epochs=10)
    assert is_classifier(estimator) and clone(estimator).get_params() == estimator.get_params()
    assert cross_val_score(estimator, paths, labels, cv=2, scoring="roc_auc_ovr").min() == 1
    pipeline = make_pipeline(FunctionTransformer(np.invert), estimator)
    search = GridSearchCV(pipeline, {"imageclassifier__lr": [1e-9, 0.02]}, cv=2).fit(images, labels)
    assert (search.best_params_, search.score(images, labels)) == ({"imageclassifier__lr": 0.02}, 1)


def test_the_estimator_names_what_is_wrong(examples):
    estimator, images = imagerec.ImageClassifier(), examples[0]
    for call, message in [
        (lambda: estimator.predict(images), "Call fit first"),
        (lambda: estimator.fit(images, [0, 1]), "one label for each image"),
        (lambda: estimator.fit(images, [0, 1, np.nan] * 20), "empty or NaN"),
        (lambda: estimator.fit(images, [0] * 60), "only one class"),
        (lambda: estimator.set_params(epoch=1).fit(images, [0, 1] * 30), "Did you mean 'epochs'"),
    ]:
        with pytest.raises(ImagerecError, match=message):
            call()
