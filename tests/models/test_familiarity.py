import cv2
import numpy as np
import onnx
import pytest
from numpy.testing import assert_array_equal
from references import onnx_probabilities

from imagerec.models import familiarity
from imagerec.models.familiarity import Familiarity, Sample, shows_change
from imagerec.models.texture import TextureLimits, shrunk
from imagerec.nn.activations import Dropout, Relu
from imagerec.nn.combinators import Frozen
from imagerec.nn.convolution import Conv
from imagerec.nn.dense import Dense
from imagerec.nn.layout import Flatten, Planes
from imagerec.nn.network import Network
from imagerec.nn.pooling import GlobalPool
from imagerec.onnx.graph import INPUT, Graph
from imagerec.training.familiarity import summarised_width

SHAPE = (12, 12, 3)


def features(count, seed, kinds=(0, 1, 2)):
    random = np.random.default_rng(seed)
    return 12 * np.eye(16, dtype="f")[random.choice(kinds, count)] + random.normal(size=(count, 16))


def pictures(count, seed=0):
    """Smooth patches of colour."""
    coarse = np.random.default_rng(seed).integers(256, size=(count, 3, 3, 3), dtype="u1")
    return np.array([cv2.resize(one, SHAPE[:2]) for one in coarse])


def noise(count, shape=SHAPE):
    return np.random.default_rng(1).integers(256, size=(count, *shape), dtype="u1")


def fitted(rows, held_out=None, is_pretrained=False, **fields):
    keys = np.arange(len(rows))
    sample = Sample(rows, pictures(len(rows)), keys, keys)._replace(**fields)
    return Familiarity.fit(sample, held_out, is_pretrained)


def share(summary, rows):
    return summary.is_unfamiliar(rows, pictures(len(rows), seed=9)).mean()


@pytest.mark.parametrize("is_pretrained", [False, True])
@pytest.mark.parametrize("held_out", [None, features(1000, 1)])
def test_another_subject_is_unfamiliar_and_new_images_are_not(held_out, is_pretrained):
    summary = fitted(features(1000, 0), held_out, is_pretrained)
    assert share(summary, features(2000, 2)) < 0.03
    assert share(summary, features(200, 3, kinds=[7, 8])) == 1


def test_few_images_raise_few_false_alarms():
    summaries = [fitted(features(25, seed, kinds=[0])) for seed in range(20)]
    assert np.mean([share(one, features(200, 99, kinds=[0])) for one in summaries]) < 0.04
    assert all(share(one, features(20, 99, kinds=[5])) == 1 for one in summaries)


@pytest.mark.parametrize("rows", [features(1, 0), features(19, 0), np.zeros((100, 0))])
def test_with_too_little_to_summarise_only_blanks_and_noise_are_unfamiliar(rows):
    summary, far = fitted(rows), features(50, 1, kinds=[9])
    assert not summary.centres.size
    assert share(summary, far) == 0
    assert summary.is_unfamiliar(far, noise(50)).all()
    assert summary.is_unfamiliar(far, np.full((50, *SHAPE), (200, 30, 0), "u1")).all()


def test_noise_and_blanks_are_familiar_to_a_model_that_learned_from_them():
    rows = features(200, 0)
    pixels = noise(200) * (np.arange(200, dtype="u1") % 2).reshape(-1, 1, 1, 1)
    assert fitted(rows, pixels=pixels).texture.are_broken_by(pixels).mean() <= 0.005


def test_limits_from_previews_suit_the_full_images():
    grainy = np.array([cv2.resize(one // 4, (200, 150)) for one in pictures(50)])
    grainy += noise(50, grainy.shape[1:]) // 2
    limits = TextureLimits.fit(shrunk(grainy).round())
    assert not limits.are_broken_by(grainy).any()
    assert limits.are_broken_by(noise(5, grainy.shape[1:])).all()
    assert limits.are_broken_by(0 * grainy).all()


def test_copies_neither_get_a_centre_nor_shrink_the_balls():
    originals = features(60, 0)
    originals[0] = 40
    pictures = np.arange(60).repeat(10)
    summary = fitted(originals[pictures], pictures=pictures, split_keys=pictures)
    assert np.linalg.norm(summary.centres[:, None] - originals, axis=2).min() > 2
    assert share(summary, features(500, 1)) < 0.05


def test_groups_stay_together_in_the_folds():
    def in_groups(count, seed):
        groups = np.arange(count) // 20
        return features(count, seed, [0]) + 3 * features(count, seed + 1, [1])[groups], groups

    rows, groups = in_groups(600, 0)
    new = in_groups(1000, 5)[0]
    apart, together = (fitted(rows, None, True, split_keys=one) for one in (np.arange(600), groups))
    assert share(together, new) < 0.1 < share(apart, new)


def test_one_group_and_identical_features_do_no_harm():
    rows = np.full((40, 16), 3.3, "f")
    assert share(fitted(rows, split_keys=np.zeros(40)), rows) == 0


def test_the_size_is_bounded():
    rows = np.random.default_rng(0).standard_normal((4000, 1000), "f")
    balls, width = fitted(rows, rows[:50]).centres.shape
    assert balls <= familiarity.MOST_BALLS and width == 768


def test_arrays_give_the_same_summary_and_damaged_ones_are_refused():
    summary, rows = fitted(features(100, 0)), features(300, 1, kinds=[0, 1, 5])
    arrays = summary.arrays()
    assert share(Familiarity.from_arrays(arrays, 16), rows) == share(summary, rows)
    for damage in ({"squared_radii": np.ones(99)}, {"texture": np.array([1, np.nan])}):
        with pytest.raises(ValueError, match="summary"):
            Familiarity.from_arrays(arrays | damage, 16)
    with pytest.raises(ValueError, match="summary"):
        Familiarity.from_arrays(arrays, 15)


@pytest.mark.parametrize("width", [16, 0])
@pytest.mark.parametrize("shape", [SHAPE, (2, 3, 3), (70, 45, 3), (20, 64, 1)])
def test_onnx_gives_the_same_answers(width, shape):
    def features_of(pixels):
        return pixels.reshape(len(pixels), -1)[:, :width].astype("f")

    def resized(pixels):
        return np.array([cv2.resize(one, shape[1::-1])[..., : shape[2]] for one in pixels])

    train, new, graph = resized(pictures(200)), resized(pictures(30, 1)), Graph()
    summary = fitted(features_of(train), pixels=train)
    faded, grainy = new // np.arange(1, 31, dtype="u1").reshape(-1, 1, 1, 1), noise(30, shape)
    images = np.vstack([new, faded, 0 * new[:1], faded // 2 + grainy // 2])
    result = summary.to_onnx(graph, graph.node("Flatten", INPUT, axis=1), INPUT, shape)
    model = onnx.load_from_string(graph.model(shape, {"unfamiliar": (result, (1,))}, {}))
    expected = summary.is_unfamiliar(features_of(images), images)
    assert_array_equal(onnx_probabilities(model, images)[:, 0], expected)


@pytest.mark.parametrize(
    ("layers", "width"),
    [
        ([Flatten()], 0),
        ([Frozen([Flatten(), Dense(20)]), Dropout(0.2)], 0),
        ([Planes(), Conv(4), Relu(), Flatten()], 0),
        ([Flatten(), Dense(20), Relu(), Dropout(0.2)], 20),
        ([Flatten(), Dense(512), Relu()], 128),
        ([Planes(), Conv(4), Relu(), GlobalPool()], 4),
    ],
)
def test_features_that_are_pictures_are_not_summarised(layers, width):
    assert summarised_width(Network([*layers, Dense(2)], SHAPE)) == width


@pytest.mark.parametrize(
    ("unfamiliar", "images", "expected"),
    [(0, 0, False), (1, 1, False), (3, 3, True), (2, 10, False), (5, 10, True), (20, 100, True),
     (8, 100, False), (4000, 100_000, False), (6000, 100_000, True)],
)  # fmt: skip
def test_a_change_needs_both_evidence_and_size(unfamiliar, images, expected):
    assert shows_change(unfamiliar, images) is expected
