import numba
import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

from skbayes_latent.models.simd.lane_math import exp, log, log_gamma, normal_curve
from skbayes_latent.models.simd.lanes import lane_zeros, pack, unpack, view


@numba.njit
def evaluate(positive, real, out):
    x, z, result = view(positive), view(real), view(out)
    for i in range(len(x)):
        result[0, i], result[1, i], result[2, i] = log(x[i]), log_gamma(x[i]), exp(z[i])
        result[3, i], result[4, i] = normal_curve(z[i])


def test_functions_match_scipy():
    x = np.geomspace(1e-12, 1e12, 800).reshape(-1, 8)
    z = np.linspace(-20, 20, 800).reshape(-1, 8)
    out = lane_zeros(5, 100)
    evaluate(x, z, out)
    assert_allclose(out[:2], [np.log(x), special.gammaln(x)], rtol=1e-10, atol=1e-10)
    assert_allclose(out[2:], [np.exp(z), special.ndtr(z), stats.norm.pdf(z)], rtol=1e-8)


def test_packing_keeps_every_draw_and_repeats_the_first():
    draws = np.arange(66.0).reshape(11, 2, 3)
    assert pack(draws).shape == (2, 2, 3, 8)
    assert_array_equal(unpack(pack(draws)), np.concatenate([draws, draws[:5]]))


def test_nan_passes_through_and_the_ends_are_as_documented():
    values = np.array([[np.nan, -1.0, -np.inf, np.inf, 0.0, 1.0, -np.nan, -1e4]])
    out = lane_zeros(5, 1)
    evaluate(values, values, out)
    assert np.isnan(out[..., [0, 6]]).all()
    logs, exps = out[0, 0], out[2, 0]
    assert np.isnan(logs[[1, 2, 7]]).all()
    assert logs[3] == exps[3] == np.inf
    assert logs[4] < -700
    assert np.all((exps[[2, 7]] >= 0) & (exps[[2, 7]] < 1e-100))
