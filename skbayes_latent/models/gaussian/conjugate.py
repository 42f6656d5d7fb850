"""The Gaussian core, part two: conjugate updates from completed rows.

    covariance ~ InverseWishart(p + excess, scale),   mean ~ Normal(0, covariance / prior_weight)

Data arrive as `moments`: the lower triangle of the summed outer products of (1, row), which
holds the count at [0, 0] and the sums in the first column. A precision P is handled through its
root T, lower triangular with P = T'T, whose row i is the regression of dimension i on those
before it.
"""

import numpy as np

from skbayes_latent.models.gaussian.rows import cholesky, substitute
from skbayes_latent.models.simd.compiler import helper
from skbayes_latent.models.simd.lane_math import (
    exp,
    gamma,
    log,
    log_add,
    log_gamma,
    normal,
    uniform,
)
from skbayes_latent.models.simd.lanes import LaneArray, Lanes, spread, sqrt, where, zeros

VARIANCE_FLOOR = 1e-6
"""Keeps exact relations among standardised columns invertible."""
TILE = 4
"""Rows that share one pass over a matrix, which for a wide table does not fit in the cache."""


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
def draw_bartlett_row(i: int, freedom: Lanes, rng: np.random.Generator, row: LaneArray) -> None:
    for j in range(i):
        row[j] = normal(rng)
    row[i] = sqrt(2 * gamma(rng, 0.5 * freedom))


@helper
def draw_root(factor: LaneArray, excess: Lanes, rng: np.random.Generator, root: LaneArray) -> None:
    """Draw T with T'T ~ Wishart(p + excess, inv(L L')), by Bartlett's decomposition."""
    for i in range(len(factor)):
        draw_bartlett_row(i, excess + i + 1, rng, root[i])
    for first in range(0, len(factor), TILE):
        stop = min(first + TILE, len(factor))
        for k in range(stop - 1, -1, -1):
            for i in range(max(first, k), stop):
                substitute(factor, k, root[i, k] * factor[k, k], root[i])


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
    for first in range(0, len(root), TILE):
        stop = min(first + TILE, len(root))
        for i in range(first, stop):
            for j in range(i + 1):
                precision[i, j] = spread(0.0)
        for k in range(first, len(root)):
            for i in range(first, min(stop, k + 1)):
                source, target = root[k], precision[i]
                for j in range(i + 1):
                    target[j] += source[i] * source[j]
    for i in range(len(root)):
        for j in range(i):
            precision[j, i] = precision[i, j]


@helper
def add_normalisers(
    factor: LaneArray, freedom: Lanes, step: float, sign: float, result: LaneArray
) -> None:
    """Add `sign` times the log normaliser of each row of T, of `freedom + step * i` degrees.

    A row's evidence is its normaliser under the posterior less that under the prior.
    """
    before = spread(0.0)
    for i in range(len(result)):
        own, degrees = log(factor[i, i]), freedom + step * i
        result[i] += sign * (before + degrees * own + log_gamma(0.5 * degrees))
        before += own


@helper
def update_prior(
    scatters: LaneArray,
    counts: LaneArray,
    scale: LaneArray,
    excess: Lanes,
    first: int,
    level_prior: float,
    odds: LaneArray,
    rng: np.random.Generator,
) -> Lanes:
    """Rescale `scale` and return a new `excess`, by Metropolis steps.

    Given the covariances these two could hardly move, so the covariances are integrated out.
    A priori, log(excess / p) is logistic, and log(scale[0, 0] / (p + excess)) is normal with
    precision `level_prior`. Unless it is empty, `odds` comes with each row's log evidence under
    another prior, and leaves with its log odds for that prior.
    """
    size = len(scale)
    factor, scale_factor = zeros((size, size)), zeros((size, size))
    cholesky(scale, size, scale_factor)
    current, times = spread(-np.inf), spread(1.0)
    new_excess, new_times = excess, times
    evidence, accepted = zeros((size,)), zeros((size,))
    for _ in range(3 if size <= 100 else 2):  # The first round only scores the present values.
        level = log(new_times * scale[0, 0] / (size + new_excess))
        target = log(new_excess) - 2 * log(size + new_excess) - 0.5 * level_prior * level * level
        for i in range(size):
            factor[i, i], evidence[i] = scale_factor[i, i] / sqrt(new_times), spread(0.0)
        add_normalisers(factor, new_excess + 1, 1.0, -1.0 * len(counts), evidence)
        for k in range(len(counts)):
            factorise_sum(scale, new_times, scatters[k], factor)
            add_normalisers(factor, new_excess + counts[k] + 1, 1.0, 1.0, evidence)
        for i in range(first, size):
            target += log_add(evidence[i], odds[i]) if len(odds) else evidence[i]
        accept = log(uniform(rng)) < target - current
        current = where(accept, target, current)
        times, excess = where(accept, new_times, times), where(accept, new_excess, excess)
        for i in range(size):
            accepted[i] = where(accept, evidence[i], accepted[i])

        reach = exp(-(1.5 + size / 200) * uniform(rng))  # No one step size suits every table.
        new_excess = excess * exp(reach * normal(rng))
        level_step = exp(reach * normal(rng) * (3 / np.sqrt(size * len(counts))))
        new_times = times * level_step * (size + new_excess) / (size + excess)
    for i in range(len(odds)):
        odds[i] -= accepted[i]
    for i in range(size):
        for j in range(i + 1):
            scale[i, j] *= times
    return excess
