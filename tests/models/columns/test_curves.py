"""Curves, and the choice of a column's power."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import interpolate, stats

from skbayes_latent.models.columns.curves import STRAIGHT, Curves
from skbayes_latent.models.columns.powers import Bender
from skbayes_latent.models.columns.shapes import Shape

BENT = np.array([-2.0, -0.5, 0.0, 3.0, 3.1, 9.0]), np.array([-9.0, -1.0, 0.0, 0.2, 5.0, 6.0])
FLAT_ENDED = np.array([0.0, 1.0, 2.0]), np.array([4.0, 4.0, 7.0])


def test_each_cell_follows_its_own_curve_and_goes_straight_on_past_the_ends():
    knots, columns = [BENT, STRAIGHT, FLAT_ENDED], np.array([2, 0, 1, 0])
    values = np.r_[np.random.default_rng(0).uniform(-15, 15, (200, 4)), np.tile(BENT[0], (4, 1)).T]
    lines = [interpolate.make_interp_spline(*knots[column], k=1) for column in columns]
    expected = np.transpose([line(each) for line, each in zip(lines, values.T, strict=True)])
    assert_allclose(Curves.join(knots).follow(values, columns), expected, atol=1e-12)


def test_reach_undoes_follow_and_gaps_stay_gaps():
    curves, values = Curves.join([BENT]), np.array([-30, -0.5, 3.05, np.nan, 100])
    columns = np.zeros(5, dtype=np.intp)
    assert_allclose(curves.reach(curves.follow(values, columns), columns), values)


def test_a_flat_end_is_never_passed():
    assert Curves.join([FLAT_ENDED]).reach(np.array([3.0]), np.array([0])) == -np.inf


def chosen(values, index=None):
    """Return the column's curve, and its values on the model's scale."""
    shape = Shape.of(values, False)
    standard = (values - shape.standard[0]) / shape.standard[1]
    knots = Bender.of(shape, None).choose(standard, index, None)
    return knots, Curves.join([knots]).follow(standard, np.zeros(len(values), dtype=np.intp))


@pytest.mark.parametrize(
    "skew",
    [
        np.exp,
        lambda z: 7 - 1e3 * np.exp(0.6 * z),
        lambda z: (z + 3.6) ** 2,
        lambda z: np.sinh(1.3 * z),
    ],
    ids=["logarithm", "mirrored", "root", "both tails"],
)
def test_a_skewed_column_that_others_predict_is_made_normal(skew):
    scores, noise = np.random.default_rng(0).normal(size=(2, 1000))
    (inputs, outputs), latent = chosen(skew(scores), scores + 0.2 * noise)
    assert min(np.diff(inputs).min(), np.diff(outputs).min()) > 0
    assert abs(np.corrcoef(latent, scores)[0, 1]) > 0.995
    assert_allclose([latent.mean(), latent.std()], [0, 1], atol=0.05)


def test_skew_alone_gets_a_milder_power_than_the_likeliest():
    scores = np.random.default_rng(0).normal(size=1000)
    assert 0.5 < stats.skew(chosen(np.exp(scores))[1]) < 0.5 * stats.skew(np.exp(scores))


def test_normal_samples_stay_straight():
    samples = np.random.default_rng(1).normal(1e4, 30, size=(60, 200))
    assert sum(chosen(each)[0] is not STRAIGHT for each in samples) <= 2


def test_gaps_that_skew_the_margin_do_not_bend_the_column():
    x, noise = np.random.default_rng(2).normal(size=(2, 4000))
    values = np.where(x > 0.2, np.nan, x + 0.3 * noise)
    assert chosen(values)[0] is not STRAIGHT
    assert chosen(values, x)[0] is STRAIGHT


def test_a_tail_stays_a_power_beyond_the_data():
    scores, noise = np.random.default_rng(3).normal(size=(2, 1000))
    values = np.exp(scores)
    origin, unit = Shape.of(values, False).standard
    far = (values.max() * np.array([1, 3, 9, 27]) - origin) / unit
    steps = np.diff(np.interp(far, *chosen(values, scores + 0.2 * noise)[0]))
    assert_allclose(steps, np.log(3), rtol=0.2)


def test_units_and_origin_do_not_change_the_curve():
    values = np.random.default_rng(4).gamma(2, size=300)
    assert_allclose(chosen(1e-4 * values - 80)[1], chosen(values)[1], atol=1e-6)
