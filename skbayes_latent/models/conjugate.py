"""The Gaussian core, part two: conjugate updates from completed rows.

    covariance ~ InverseWishart(p + excess, scale),   mean ~ Normal(0, covariance / prior_weight)

Data arrive as `moments`: the lower triangle of the summed outer products of (1, row), which
holds the count at [0, 0] and the sums in the first column. A precision P is handled through its
root T, lower triangular with P = T'T, whose row i is the regression of dimension i on those
before it.
"""

import numpy as np

from skbayes_latent.models.gaussian import cholesky, log_diagonal, solve_upper
from skbayes_latent.models.lane_math import (
    exp,
    gamma,
    log,
    log_gamma,
    normal,
    uniform,
)
from skbayes_latent.models.lanes import (
    LaneArray,
    Lanes,
    helper,
    spread,
    sqrt,
    where,
    zeros,
)

VARIANCE_FLOOR = 1e-6
"""Keeps exact relations among standardised columns invertible."""


@helper
def find_scatter(moments: LaneArray, prior_weight: float, ridge: float, scatter: LaneArray) -> None:
    """Write what the rows add to the prior's scale, as if each had a little noise."""
    share = 1 / (moments[0, 0] + prior_weight)
    for i in range(len(scatter)):
        centre = moments[i + 1, 0] * share
        for j in range(i + 1):
            scatter[i, j] = moments[i + 1, j + 1] - centre * moments[j + 1, 0]
        scatter[i, i] += (VARIANCE_FLOOR + ridge) * moments[0, 0]


@helper
def factorise_sum(scale: LaneArray, times: Lanes, scatter: LaneArray, factor: LaneArray) -> None:
    """Factorise the posterior's scale, `times * scale + scatter`."""
    for i in range(len(scale)):
        for j in range(i + 1):
            factor[i, j] = times * scale[i, j] + scatter[i, j]
    cholesky(factor, len(scale), factor)


@helper
def draw_root(factor: LaneArray, excess: Lanes, rng: np.random.Generator, root: LaneArray) -> None:
    """Draw T with T'T ~ Wishart(p + excess, inv(L L')), by Bartlett's decomposition."""
    for i in range(len(factor)):
        for j in range(i):
            root[i, j] = normal(rng)
        root[i, i] = sqrt(2 * gamma(rng, 0.5 * (excess + i + 1)))
        solve_upper(factor, i + 1, root[i])


@helper
def draw_offset(
    root: LaneArray,
    moments: LaneArray,
    prior_weight: float,
    rng: np.random.Generator,
    offset: LaneArray,
) -> None:
    """Draw T mean, which is standard normal about its centre but for one scale."""
    share = 1 / (moments[0, 0] + prior_weight)
    for i in range(len(offset)):
        entry = sqrt(share) * normal(rng)
        for j in range(i + 1):
            entry += root[i, j] * moments[j + 1, 0] * share
        offset[i] = entry


@helper
def find_mean(root: LaneArray, offset: LaneArray, mean: LaneArray) -> None:
    for i in range(len(mean)):
        entry = offset[i]
        for j in range(i):
            entry -= root[i, j] * mean[j]
        mean[i] = entry / root[i, i]


@helper
def find_precision(root: LaneArray, precision: LaneArray) -> None:
    for i in range(len(root)):
        for j in range(i + 1):
            precision[i, j] = spread(0.0)
        for k in range(i, len(root)):
            entry = root[k, i]
            for j in range(i + 1):
                precision[i, j] += entry * root[k, j]
        for j in range(i):
            precision[j, i] = precision[i, j]


@helper
def _log_normaliser(factor: LaneArray, excess: Lanes, first: int) -> Lanes:
    """Return the inverse-Wishart's normaliser for dimensions from `first`, given those before."""
    size = len(factor)
    result = (excess + size) * log_diagonal(factor, first, size)
    result += (size - first) * log_diagonal(factor, 0, first)
    for i in range(first, size):
        result += log_gamma(0.5 * (excess + i + 1))
    return result


@helper
def _log_target(
    scatters: LaneArray,
    counts: LaneArray,
    scale: LaneArray,
    times: Lanes,
    excess: Lanes,
    first: int,
    level_prior: float,
    factor: LaneArray,
) -> Lanes:
    """Return the log posterior of (log times, log excess), with the Gaussians integrated out."""
    size = len(scale)
    level = log(times * scale[0, 0] / (size + excess))
    result = log(excess) - 2 * log(size + excess) - 0.5 * level_prior * level * level
    cholesky(scale, size, factor)
    shrink = 1 / sqrt(times)
    for i in range(size):
        factor[i, i] *= shrink
    result -= len(counts) * _log_normaliser(factor, excess, first)
    for k in range(len(counts)):
        factorise_sum(scale, times, scatters[k], factor)
        result += _log_normaliser(factor, excess + counts[k], first)
    return result


@helper
def update_prior(
    scatters: LaneArray,
    counts: LaneArray,
    scale: LaneArray,
    excess: Lanes,
    first: int,
    level_prior: float,
    n_steps: int,
    rng: np.random.Generator,
) -> Lanes:
    """Rescale `scale` and return a new `excess`, by Metropolis steps.

    Given the covariances these two could hardly move, so the covariances are integrated out.
    A priori, log(excess / p) is logistic, and log(scale[0, 0] / (p + excess)) is normal with
    precision `level_prior`.
    """
    size = len(scale)
    factor, times = zeros((size, size)), spread(1.0)
    current = _log_target(scatters, counts, scale, times, excess, first, level_prior, factor)
    for _ in range(n_steps):
        reach = exp(-2.5 * uniform(rng))  # No one step size suits 10 rows and a million.
        new_excess = excess * exp(reach * normal(rng))
        level_step = exp(reach * normal(rng) * (3 / np.sqrt(size * len(counts))))
        new_times = times * level_step * (size + new_excess) / (size + excess)
        proposed = _log_target(
            scatters, counts, scale, new_times, new_excess, first, level_prior, factor
        )
        accept = log(uniform(rng)) < proposed - current
        current = where(accept, proposed, current)
        times, excess = where(accept, new_times, times), where(accept, new_excess, excess)
    for i in range(size):
        for j in range(i + 1):
            scale[i, j] *= times
    return excess
