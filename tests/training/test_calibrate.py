import numpy as np

import imagerec


def test_a_rare_class_is_as_often_right_as_its_answers_say():
    """One image in 20 has a faint mark, which the default network overfits."""

    def draw(count):
        images, labels = (
            random.integers(0, 100, (count, 8, 8), np.uint8),
            np.arange(count) % 20 == 0,
        )
        images[labels, :2] += 12
        return images, labels

    random = np.random.default_rng(0)
    classifier, (images, labels) = imagerec.ImageClassifier().fit(*draw(2000)), draw(20_000)
    is_answered = classifier.predict(images)
    stated = classifier.predict_proba(images[is_answered])[:, 1].mean()
    assert abs(stated - labels[is_answered].mean()) < 0.1
    assert stated < 0.5  # The label is still the balanced choice.


def test_a_small_set_is_calibrated_on_its_folds(project):
    assert len(imagerec.load("model.npz").val_hashes) == 18
    assert imagerec.evaluate("data").calibration_error < 0.02
