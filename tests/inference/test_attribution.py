import numpy as np
import pytest

from imagerec.inference.attribution import orthogonal_signs


@pytest.mark.parametrize(("rows", "columns"), [(60, 49), (1020, 144)])
def test_the_signs_are_orthogonal(rows, columns):
    signs = orthogonal_signs(rows, columns)
    assert (signs.T @ signs == rows * np.eye(columns)).all()
