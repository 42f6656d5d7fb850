import numpy as np
from numpy.testing import assert_array_equal

from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.simd.lanes import WIDTH

LAYOUT = Layout(level=(1,), nothing=(0, 2), matrix=(2, 3), last=(2,))


def test_parts_are_views_that_tile_a_position_in_order():
    positions = LAYOUT.zeros(3)
    parts = LAYOUT.split(positions)
    parts.level[:], parts.matrix[:], parts.last[:] = 1, [[2, 3, 4], [5, 6, 7]], [8, 9]
    assert parts.nothing.shape == (3, 0, 2)
    assert_array_equal(positions, np.tile(np.arange(1, 10), (3, 1)))


def test_lanes_are_the_same_numbers_with_the_walker_last():
    positions = LAYOUT.lane_zeros()
    matrix = LAYOUT.lanes(positions).matrix
    matrix[:] = np.arange(6 * WIDTH).reshape(2, 3, WIDTH)
    assert matrix.flags.c_contiguous
    assert_array_equal(LAYOUT.split(positions).matrix, np.moveaxis(matrix, -1, 0))
