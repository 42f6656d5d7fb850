"""The Gaussian core against the covariance form, on given parameters."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats
from support import conditional, hide

from skbayes_latent.models.columns.encoding import describe_columns, indicator_encoding
from skbayes_latent.models.predictive.blocks import Query
from skbayes_latent.models.predictive.predictive import Predictive
from skbayes_latent.models.table.mixture import Mixture, as_mixture
from skbayes_latent.models.table.model import TableModel

WEIGHTS = np.array([0.5, 0.3, 0.2])


def encoding_of(table, categorical):
    shapes = describe_columns(table, np.array(categorical))
    return indicator_encoding(shapes, np.zeros(len(shapes), bool))


def predictive(encoding, draws):
    return Predictive(TableModel(encoding, draws, draws.at(np.arange(0))))


def plain_encoding(size):
    """An encoding that changes nothing."""
    table = np.tile([[-1.0], [0.0], [1.0]], size)
    encoding = encoding_of(table, [False] * size)
    return encoding._replace(scales=encoding.scales._replace(lattices=np.zeros((size, 2))))


def known_mixture(size):
    rng = np.random.default_rng(size)
    scales = np.geomspace(0.05, 20, size)
    roots = (rng.normal(size=(3, size, size + 2)) + 1) * scales[:, None]
    means, covariances = rng.normal(size=(3, size)) * scales, roots @ roots.transpose(0, 2, 1)
    constants = np.log(WEIGHTS) - 0.5 * np.linalg.slogdet(covariances)[1]
    fields = constants, means, np.linalg.inv(covariances), np.zeros((3, 0))
    model = predictive(plain_encoding(size), Mixture(*(each[None] for each in fields)))
    return model, means, covariances, rng.multivariate_normal(means[0], covariances[0], 12)


def by_hand(means, covariances, row):
    seen = ~np.isnan(row)
    log_weights = np.log(WEIGHTS)
    if seen.any():
        log_weights += [
            stats.multivariate_normal.logpdf(row[seen], m[seen], c[np.ix_(seen, seen)])
            for m, c in zip(means, covariances, strict=True)
        ]
    centres, spreads = zip(
        *map(conditional, means, covariances, [row] * 3, strict=True), strict=True
    )
    return log_weights, np.array(centres), np.array(spreads)


@pytest.mark.parametrize(("size", "share"), [(2, 0.5), (7, 0.3), (30, 0.2), (30, 0.7)])
def test_means_densities_and_quantiles_are_exact(size, share):
    model, means, covariances, rows = known_mixture(size)
    rows = hide(rows, share)
    rows[0], rows[2] = np.nan, np.where(np.isnan(rows[1]), np.nan, 0.0)  # 2 shares 1's pattern.
    lower, upper = (iter(each) for each in model.intervals(Query(rows), (0.05, 0.95)))
    expected_means, expected_densities = [], []
    for row in rows:
        log_weights, centres, spreads = by_hand(means, covariances, row)
        weights = special.softmax(log_weights)
        expected_means += list(weights @ centres)
        expected_densities.append(special.logsumexp(log_weights))
        for i in range(centres.shape[1]):
            cell = stats.norm(centres[:, i], np.sqrt(spreads[:, i, i]))
            reached = [weights @ cell.cdf(next(ends)) for ends in (lower, upper)]
            assert_allclose(reached, [0.05, 0.95], atol=1e-5)
    # Components of negligible weight are left out of a mean.
    assert_allclose(model.means(Query(rows)), expected_means, rtol=1e-5, atol=1e-8)
    assert_allclose(model.log_densities(Query(rows)), expected_densities, atol=1e-6)


def test_draws_have_the_joint_moments():
    model, means, covariances, rows = known_mixture(5)
    row = np.where([True, False, True, True, False], np.nan, rows[0])
    log_weights, centres, spreads = by_hand(means, covariances, row)
    weights = special.softmax(log_weights)
    draws = model.draws(Query(np.tile(row, (1000, 1))), 16, 0).reshape(-1, 3)
    products = draws[:, :, None] * draws[:, None]
    expected = np.tensordot(weights, spreads + centres[:, :, None] * centres[:, None], 1)
    assert np.all(np.abs(draws.mean(axis=0) - weights @ centres) < 4 * stats.sem(draws))
    assert np.all(np.abs(products.mean(axis=0) - expected) < 4 * stats.sem(products))


@pytest.mark.parametrize(
    "bounds",
    [(-0.5, 1.0), (2.5, np.inf), (-np.inf, -4.0), (0.3, 0.31)],
)
def test_bounds_truncate(bounds):
    encoding = plain_encoding(1)
    encoding = encoding._replace(scales=encoding.scales._replace(bounds=np.array([bounds])))
    normal = as_mixture(np.zeros((1, 1)), np.ones((1, 1, 1)), encoding.levels)
    model, exact = predictive(encoding, normal), stats.truncnorm(*bounds)
    gap = np.array([[np.nan]])
    assert_allclose(model.means(Query(gap)), exact.mean(), atol=1e-5)
    assert_allclose(exact.cdf(model.intervals(Query(gap), (0.1, 0.9))[:, 0]), [0.1, 0.9], atol=1e-4)
    assert (
        stats.kstest(model.draws(Query(np.tile(gap, (250, 1))), 8, 0).ravel(), exact.cdf).pvalue
        > 1e-3
    )


def test_a_missing_level_follows_bayes_rule():
    """With x normal about a mean for each level, the answer is that of discriminant analysis."""
    shares, effects = np.array([0.6, 0.3, 0.1]), np.array([0.0, 3.0, 1.0])
    table = np.column_stack([np.repeat([0.0, 1, 2], [6, 3, 1]), np.linspace(-1, 1, 10)])
    encoding = encoding_of(table, [True, False])
    encoding = encoding._replace(scales=plain_encoding(1).scales)
    points = np.column_stack([encoding.levels.embeddings, effects])
    covariance = np.cov(points.T, aweights=shares, ddof=0) + np.diag([0, 0, 1.0])
    gaussian = as_mixture((shares @ points)[None], np.linalg.inv(covariance)[None], encoding.levels)
    model = predictive(encoding, gaussian)

    expected = shares * stats.norm.pdf(1.5 - effects)
    expected /= expected.sum()
    row = np.array([[np.nan, 1.5]])
    shares_found = [model.means(Query(row), effects={0: indicator})[0] for indicator in np.eye(3)]
    assert_allclose(shares_found, expected, atol=1e-8)
    levels = model.draws(Query(np.tile(row, (500, 1))), 8, 0).astype(int).ravel()
    assert stats.chisquare(np.bincount(levels), 4000 * expected).pvalue > 1e-3

    level, x = model.draws(Query(np.full((500, 2), np.nan)), 8, 0).reshape(-1, 2).T
    assert stats.chisquare(np.bincount(level.astype(int)), 4000 * shares).pvalue > 1e-3
    assert stats.kstest(x - effects[level.astype(int)], stats.norm.cdf).pvalue > 1e-3


def test_draws_with_several_bounds_follow_the_jointly_truncated_normal():
    encoding, rng = plain_encoding(2), np.random.default_rng(0)
    covariance, bounds = np.array([[4.0, -0.7], [-0.7, 0.25]]), np.array([[0, 3], [0, np.inf]])
    encoding = encoding._replace(scales=encoding.scales._replace(bounds=bounds))
    normal = as_mixture(np.zeros((1, 2)), np.linalg.inv(covariance)[None], encoding.levels)
    draws = (
        predictive(encoding, normal).draws(Query(np.full((150, 2), np.nan)), 8, 0).reshape(-1, 2)
    )
    exact = rng.multivariate_normal([0, 0], covariance, 200_000)
    exact = exact[((bounds[:, 0] < exact) & (exact < bounds[:, 1])).all(axis=1)]
    assert stats.ks_2samp(draws, exact).pvalue.min() > 1e-3


def test_two_missing_levels_are_drawn_together():
    """The categories always agree, so only a joint draw gets them right."""
    codes = np.repeat([0.0, 1, 2], [5, 3, 2])
    encoding = encoding_of(np.c_[codes, codes], [True, True])
    covariance = np.cov(encoding.encode(np.c_[codes, codes], "filling").rows.T, ddof=0)
    precision = np.linalg.inv(covariance + 1e-4 * np.eye(4))
    model = predictive(encoding, as_mixture(np.zeros((1, 4)), precision[None], encoding.levels))
    first, second = model.draws(Query(np.full((250, 2), np.nan)), 8, 0).reshape(-1, 2).T
    assert np.all(first == second)
    assert stats.chisquare(np.bincount(first.astype(int)), [1000, 600, 400]).pvalue > 1e-3
