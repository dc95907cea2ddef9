"""The Python API on images in memory, beside scikit-learn."""

import time
import timeit
import warnings

import numpy as np
from measure import judge, main
from PIL import Image
from sklearn.neural_network import MLPClassifier

import imagerec

ACCURACY = 0.90
MOST_EPOCHS = 60
warnings.simplefilter("ignore")  # scikit-learn warns when it is stopped early.


def arrays(folder):
    files = sorted(folder.glob("*/*"))
    images = np.stack([np.asarray(Image.open(file)) for file in files])
    return images, [file.parent.name for file in files]


def least_seconds(function, calls):
    return min(timeit.repeat(function, number=calls, repeat=7)) / calls


def one_array(data):
    images, labels = arrays(data / "fashion/test")
    model = imagerec.ImageClassifier().fit(images, labels).checkpoint_
    # Our principal components are a layer too.
    widths = (model.settings["pca"], *model.settings["hidden"])
    rows = images.reshape(len(images), -1) / np.float32(255)
    peer = MLPClassifier(widths, max_iter=1).fit(rows[::20], labels[::20])
    ours = least_seconds(lambda: list(imagerec.predict(images[0], model)), 300)
    theirs = least_seconds(lambda: peer.predict_proba(rows[:1]), 300)
    judge("predict on one 28×28 array, microseconds", 1e6 * ours)
    judge("  times scikit-learn's predict_proba", ours / theirs, at_most=2)


def one_photo(data):
    files = sorted((data / "flowers/train").glob("*/*"))[::25]
    model = imagerec.ImageClassifier().fit(files, [one.parent.name for one in files]).checkpoint_
    photo, pixels = (
        np.asarray(Image.open(files[0])),
        np.zeros((1, *model.preprocessing.shape), "u1"),
    )
    ours = least_seconds(lambda: list(imagerec.predict(photo, model)), 10)
    network = least_seconds(lambda: model.classifier.logits(pixels), 10)
    judge("predict on one photo, milliseconds", 1e3 * ours)
    judge("  share added to the network's own time", ours / network - 1, at_most=0.1)


def estimator(data):
    """The peer has our hidden layers, and is stopped at the first epoch that is accurate enough."""
    train, test = (arrays(data / "fashion" / split) for split in ("train", "test"))
    started = time.perf_counter()
    ours = imagerec.ImageClassifier().fit(*train)
    seconds = time.perf_counter() - started
    judge("ImageClassifier on fashion: accuracy", ours.score(*test), at_least=ACCURACY)
    judge("  seconds", seconds)

    rows, test_rows = (one.reshape(len(one), -1) / np.float32(255) for one, _ in (train, test))
    peer, spent, best = MLPClassifier(ours.checkpoint_.settings["hidden"], random_state=0), 0, 0
    while best < ACCURACY and len(getattr(peer, "loss_curve_", ())) < MOST_EPOCHS:
        started = time.perf_counter()
        peer.partial_fit(rows, train[1], classes=ours.classes_)
        spent += time.perf_counter() - started
        best = max(best, peer.score(test_rows, test[1]))
    judge(f"MLPClassifier: best accuracy in {len(peer.loss_curve_)} epochs", best)
    judge("  times slower", spent / seconds, at_least=5)


if __name__ == "__main__":
    main(__doc__, {"one-array": one_array, "one-photo": one_photo, "estimator": estimator})
