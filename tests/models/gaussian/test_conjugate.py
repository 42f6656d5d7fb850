"""The conjugate updates and the sparing of strong effects, against their dense formulas."""

import numpy as np
import pytest
from scipy import special, stats

from skbayes_latent.models.gaussian import one_gaussian
from skbayes_latent.models.gaussian.conjugate import VARIANCE_FLOOR
from skbayes_latent.models.gaussian.one_gaussian import LEVEL_SHAPE, PRIOR_WEIGHT, Gaussian
from skbayes_latent.models.gaussian.spike_and_slab import SLAB
from skbayes_latent.models.simd.lanes import lane_zeros

LIMIT = 500.0


def correlated_rows(n_rows, size):
    rng = np.random.default_rng(size)
    rows = rng.normal(size=(n_rows, size)) + rng.normal(size=(n_rows, 1))
    return (rows + 2) * np.geomspace(0.3, 3, size)


def posterior(rows):
    """Return the centre of the mean, and what the rows add to the prior's scale."""
    centre = rows.sum(axis=0) / (len(rows) + PRIOR_WEIGHT)
    scatter = rows.T @ rows - np.outer(centre, rows.sum(axis=0))
    return centre, scatter + VARIANCE_FLOOR * len(rows) * np.eye(len(centre))


def run(rows, n_steps, limit=LIMIT):
    """Return draws shaped (step, walker, ...)."""
    terms, rng = np.c_[np.ones(len(rows)), rows], np.random.default_rng(0)
    moments, gaussian = lane_zeros(*[terms.shape[1]] * 2), one_gaussian.new_gaussian(rows.shape[1])
    moments[:] = np.tril(terms.T @ terms)[..., None]
    one_gaussian.start_gaussian(gaussian, len(rows) * np.cov(rows.T), len(rows), limit)
    kept = []
    for _ in range(200 + n_steps):
        one_gaussian.update_gaussian(gaussian, moments, limit, rng)
        kept.append([np.moveaxis(field, -1, 0).copy() for field in gaussian])
    return Gaussian(*map(np.array, zip(*kept[200:], strict=True)))


def assert_standard_normal(scores):
    """Each column of independent `scores` has the right mean and variance."""
    assert np.abs(scores.mean(axis=0)).max() < 4.5 / np.sqrt(len(scores))
    assert np.abs(np.mean(scores**2, axis=0) - 1).max() < 4.5 * np.sqrt(2 / len(scores))


@pytest.mark.parametrize(("n_rows", "size"), [(12, 3), (5, 9), (40, 13)])
def test_given_its_prior_a_draw_is_normal_inverse_wishart(n_rows, size):
    rows = correlated_rows(n_rows, size)
    excess, scale, mean, precision = map(np.concatenate, run(rows, 400))
    centre, scatter = posterior(rows)
    factor = np.linalg.cholesky(scatter + scale[..., None] * np.eye(size))
    # Bartlett: the whitened precision's factor has independent chi and normal entries.
    root = np.linalg.cholesky(factor.mT @ precision @ factor)
    squares = np.diagonal(root, axis1=1, axis2=2) ** 2
    chances = stats.chi2.cdf(squares, size + excess + n_rows - np.arange(size))
    offsets = ((mean - centre)[:, None] @ np.linalg.cholesky(precision))[:, 0]
    offsets *= np.sqrt(n_rows + PRIOR_WEIGHT)
    assert_standard_normal(
        np.c_[special.ndtri(chances), root[:, *np.tril_indices(size, -1)], offsets]
    )


@pytest.mark.parametrize("limit", [2.0, LIMIT])
def test_the_priors_posterior_is_that_of_quadrature(limit):
    (n_rows, size), rows = (15, 4), correlated_rows(15, 4)
    edges = np.linspace(-9, np.log(limit), 401)
    log_excess, log_level = np.meshgrid((edges[1:] + edges[:-1]) / 2, np.linspace(-9, 4, 300))
    freedom, level = size + np.exp(log_excess), np.exp(log_level)
    values = (freedom * level)[..., None] + np.linalg.eigvalsh(posterior(rows)[1])
    target = special.multigammaln((freedom + n_rows) / 2, size)
    target += freedom * size / 2 * np.log(freedom * level) - special.multigammaln(freedom / 2, size)
    target -= (freedom + n_rows) / 2 * np.log(values).sum(axis=-1)
    target += stats.logistic.logpdf(log_excess - np.log(size)) + LEVEL_SHAPE * (log_level - level)
    weights = special.softmax(target)

    draws = run(rows, 6000, limit)
    drawn = np.log([draws.excess, draws.scale / (size + draws.excess)])
    for values, grid in zip(drawn, (log_excess, log_level), strict=True):
        for power in (1, 2):
            stretches = np.mean(values.reshape(5, -1, 8) ** power, axis=1).ravel()
            assert abs(stretches.mean() - np.sum(weights * grid**power)) < 4 * stats.sem(stretches)


def wide_rows(effects):
    rows = np.random.default_rng(1).normal(size=(40, 30))
    rows[:, -1] = 0.2 * rows[:, -1] + sum(size * rows[:, j] for j, size in effects.items())
    return stats.zscore(rows)


@pytest.mark.parametrize("effects", [{4: 1.0}, {4: 1.0, 20: -0.6}])
def test_clear_coefficients_are_drawn_under_their_own_penalty(effects):
    rows = wide_rows(effects)
    _, scale, _, precision = map(np.concatenate, run(rows, 100))
    assert scale.min() > 20 * SLAB
    penalties = np.where(np.isin(np.arange(30), [*effects, 29]), SLAB, scale)
    factor = np.linalg.cholesky(posterior(rows)[1] + penalties[..., None] * np.eye(30))
    whitened = (precision[:, -1:] @ factor)[:, 0] / np.sqrt(precision[:, -1, -1:])
    noise = special.ndtri(stats.chi2.cdf(whitened[:, -1] ** 2, len(rows) + 1))
    assert_standard_normal(np.c_[whitened[:, list(effects)], noise])


def test_unrelated_columns_are_still_shrunk():
    rows = wide_rows({})
    precision = run(rows, 50).precision[..., -1, :]
    shrunk = np.mean(-precision[..., :-1] / precision[..., -1:], axis=(0, 1))
    free = np.linalg.lstsq(rows[:, :-1], rows[:, -1])[0]
    assert np.linalg.norm(shrunk) < 0.2 * np.linalg.norm(free)
