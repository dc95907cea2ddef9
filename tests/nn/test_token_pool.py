import numpy as np
import pytest
from numpy.testing import assert_allclose

from imagerec.nn.activations import Tanh
from imagerec.nn.attention import TokenPool
from imagerec.nn.combinators import Concatenate
from imagerec.nn.layer import Run
from imagerec.nn.network import Network


@pytest.mark.parametrize(
    ("rows", "columns", "middle"), [(14, 7, np.s_[3:11, 2:5]), (1, 2, np.s_[:, :])]
)
def test_token_pool_values(random, rows, columns, middle):
    x = random.standard_normal((1, 1 + rows * columns, 3))
    grid = x[0, 1:].reshape(rows, columns, 3)
    expected = np.r_[x[0, 0], grid[middle].mean((0, 1)), grid.max((0, 1)), grid.min((0, 1))]
    assert_allclose(Network([TokenPool(columns)], x.shape[1:])(x, Run())[0][0], expected, 1e-6)


def test_concatenate_values(random):
    x = random.standard_normal((2, 3))
    assert_allclose(Network([Concatenate([Tanh()], [])], (3,))(x, Run())[0], np.c_[np.tanh(x), x])


@pytest.mark.parametrize(
    ("layer", "message"), [(TokenPool(4), "6 tokens do not fill"), (Concatenate([], []), "flat")]
)
def test_shapes_that_do_not_fit(layer, message):
    with pytest.raises(ValueError, match=message):
        Network([layer], (7, 3))
