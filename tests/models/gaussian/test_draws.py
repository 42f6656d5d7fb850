"""Gaps, small normals and truncated normals, against the covariance form and scipy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import COVARIANCE, MEAN, conditional, hide, normal_table

from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.normals import draw_normals
from skbayes_latent.models.gaussian.one_gaussian import complete, symmetric
from skbayes_latent.models.gaussian.truncation import truncated_moments, truncated_quantiles
from skbayes_latent.models.simd.lanes import lane_zeros, pack


def assert_normal(draws, mean, covariance):
    white = np.linalg.solve(np.linalg.cholesky(covariance), (draws - mean).T).T
    assert np.abs(white.mean(axis=0)).max() < 4 / np.sqrt(len(draws))
    assert np.abs(np.cov(white.T) - np.eye(len(mean))).max() < 4 * np.sqrt(2 / len(draws))


def completions(rows):
    batch, precision = Batch.of(rows), pack(np.linalg.inv(COVARIANCE)[None])[0]
    entries = lane_zeros(batch.n_gaps)
    moments = complete(batch, pack(MEAN[None]), precision, entries, np.random.default_rng(0))
    return np.array([batch.completed(each) for each in entries.T]), symmetric(moments)


def test_gaps_are_drawn_from_their_conditional():
    row = np.array([np.nan, 650, np.nan, np.nan])
    rows = np.concatenate(completions(np.tile(row, (500, 1)))[0])
    assert_normal(rows[:, np.isnan(row)], *conditional(MEAN, COVARIANCE, row))


def test_the_moments_are_those_of_the_completed_rows():
    rows, moments = completions(hide(normal_table(200), 0.4))
    terms = np.insert(rows, 0, 1.0, axis=2)
    assert_allclose(moments, terms.mT @ terms, rtol=1e-10)


def test_small_normals():
    precisions = np.linalg.inv([COVARIANCE, 9 * COVARIANCE[::-1, ::-1], COVARIANCE])
    means = np.array([MEAN, MEAN[::-1], -MEAN])
    linear = np.tile(np.vecdot(precisions, means[:, None]), (3001, 1, 1))
    draws = draw_normals(np.tile(precisions, (3001, 1, 1, 1)), linear, np.random.default_rng(0))
    for k in range(3):
        assert_normal(draws[:, k], means[k], np.linalg.inv(precisions[k]))


@pytest.mark.parametrize(
    "ends", [(-1, 2), (-np.inf, np.inf), (12, np.inf), (-np.inf, -30), (7, 7.01)]
)
def test_truncated_normals_far_into_either_tail(ends):
    exact, centres = stats.truncnorm(*ends, loc=50, scale=4), np.full(3000, 50.0)
    low, high = 50 + 4 * np.array(ends)
    _, mean, deviation = truncated_moments(centres[:1], 4.0, low, high)
    assert_allclose([mean[0], deviation[0] ** 2], exact.stats(), rtol=1e-4)
    chances = np.linspace(0.001, 0.999, len(centres))
    assert_allclose(
        exact.cdf(truncated_quantiles(centres, 4.0, low, high, chances)), chances, atol=1e-5
    )


def test_the_fullest_rows_show_every_column_even_if_no_row_is_complete():
    rng = np.random.default_rng(0)
    form = rng.choice(3, size=(900, 1), p=[0.8, 0.15, 0.05])
    rows = np.where(form == [0, 1, 1, 2, 2, 2], np.nan, rng.normal(size=(900, 6)))
    fullest = Batch.of(rows).fullest(rng)[0]
    assert len(fullest) < 200
    assert np.isfinite(fullest.rows).sum(axis=0).min() > 12
    assert_allclose(fullest.rows, rows[fullest.places])
