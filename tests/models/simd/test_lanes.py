import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from skbayes_latent.models.simd.lanes import WIDTH, lane_empty, lane_zeros, view, where


@numba.njit
def operate(first, second, out):
    a, b, result = view(first)[0], view(second)[0], view(out)
    result[0], result[1], result[2], result[3] = -a, abs(a), 2 - a, a / 4
    result[4], result[5] = where(a < b, 1.0, 0.0), where(a <= b, 1.0, 0.0)
    result[6], result[7] = where(a > b, 1.0, 0.0), where(a >= b, 1.0, 0.0)
    result[8], result[9] = where(a == b, 1.0, 0.0), where(a != b, 1.0, 0.0)
    result[10], result[11] = where((a > 0) & (b > 0), a, b), where((a > 0) | (b > 0), a, b)
    result[12] = where(~(a < b), 1.0, 0.0)


def test_operators_match_numpy_even_on_nan():
    a = np.array([[1.0, -2.0, 3.0, 0.0, np.nan, 5.0, -np.inf, np.nan]])
    b = np.array([[2.0, -2.0, -1.0, -0.0, 1.0, np.nan, 4.0, np.nan]])
    out = lane_zeros(13)
    operate(a, b, out)
    expected = [-a, abs(a), 2 - a, a / 4, a < b, a <= b, a > b, a >= b, a == b, a != b]
    expected += [np.where((a > 0) & (b > 0), a, b), np.where((a > 0) | (b > 0), a, b), ~(a < b)]
    assert_array_equal(out, np.vstack(expected))


@pytest.mark.parametrize("length", [1, WIDTH - 1, 2 * WIDTH])
def test_view_refuses_a_wrong_last_axis(length):
    with pytest.raises(ValueError, match="last axis"):
        operate(np.zeros((1, length)), np.zeros((1, WIDTH)), lane_zeros(13))


@pytest.mark.parametrize("allocate", [lane_zeros, lane_empty])
def test_lanes_start_on_a_cache_line(allocate):
    for n in range(1, 20):
        array = allocate(n, 3)
        assert (array.shape, array.ctypes.data % 64) == ((n, 3, WIDTH), 0)
