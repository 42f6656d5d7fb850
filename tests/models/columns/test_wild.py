import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skbayes_latent.models.columns.shapes import Shape
from skbayes_latent.models.columns.wild import Wild

COVARIANCE = np.array([[1, 1.9, 0], [1.9, 4, 0], [0, 0, 0.25]])
WILD = Wild(
    np.tile([-10.0, 10.0], (3, 1)),
    np.tile([-np.inf, np.inf], (3, 1)),
    np.zeros(3),
    np.linalg.cholesky(COVARIANCE),
)


@pytest.mark.parametrize(
    ("row", "when_filling", "when_learning"),
    [
        ([30, 0.5, 0], [0], [0]),
        ([30, 57, 0], [], []),
        ([6, 12, np.nan], [], []),
        ([30, -57, 0], [0, 1], [0, 1]),
        ([30, np.nan, 0], [], [0]),
        ([1, 2, -40], [], [2]),
    ],
    ids=["contradicted", "borne out", "led up to", "opposed", "alone", "unrelated"],
)
def test_the_row_decides_which_wild_values_are_typos(row, when_filling, when_learning):
    rows = np.array([row, [0, 0, 0]], dtype=float)
    for learning, expected in [(False, when_filling), (True, when_learning)]:
        typos = WILD.typos(rows, WILD.find(rows), learning=learning)
        assert_array_equal(np.flatnonzero(typos), expected)


def test_a_wild_value_is_left_out_of_its_columns_shape():
    values = np.random.default_rng(0).normal(170, 10, 300)
    shape = Shape.of(np.r_[values, 17_000, np.nan], False)
    assert shape.standard == pytest.approx((values.mean(), values.std(ddof=1)))
    assert values.max() < shape.tame[1] < 17_000
