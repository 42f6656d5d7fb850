"""The Gaussian core, part two: conjugate updates from completed rows.

    covariance ~ InverseWishart(p + excess, scale),   mean ~ Normal(0, covariance / prior_weight)

Data arrive as `moments`: the lower triangle of the summed outer products of (1, row), which
holds the count at [0, 0] and the sums in the first column. A precision P is handled through its
root T, lower triangular with P = T'T, whose row i is the regression of dimension i on those
before it.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent.models.gaussian.rows import cholesky, substitute
from skbayes_latent.models.simd.compiler import helper, inner
from skbayes_latent.models.simd.lane_math import exp, gamma, log, log_gamma, normal, total, uniform
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    lane,
    spread,
    sqrt,
    where,
    zeros,
)

VARIANCE_FLOOR = 1e-6
"""Keeps exact relations among standardised columns invertible."""
TILE = 4
"""Rows that share one pass over a matrix, which for a wide table does not fit in the cache."""
N_STEPS, DEAR_SIZE = 2, 100
"""Metropolis steps on the prior in a sweep. Each costs a factorisation, so past this size, one."""


@helper
def find_scatter(moments: LaneArray, prior_weight: float, scatter: LaneArray) -> None:
    """Write what the rows add to the prior's scale, as if each had a little noise."""
    share = 1 / (moments[0, 0] + prior_weight)
    for i in range(len(scatter)):
        centre = moments[i + 1, 0] * share
        for j in range(i + 1):
            scatter[i, j] = moments[i + 1, j + 1] - centre * moments[j + 1, 0]
        scatter[i, i] += VARIANCE_FLOOR * moments[0, 0]


@helper
def factorise_sum(scale: LaneArray, times: Lanes, scatter: LaneArray, factor: LaneArray) -> None:
    """Factorise the posterior's scale, `times * scale + scatter`."""
    for i in range(len(scale)):
        for j in range(i + 1):
            factor[i, j] = times * scale[i, j] + scatter[i, j]
    cholesky(factor, len(scale), factor)


@helper
def draw_root(
    factor: LaneArray, freedom: Lanes, step: float, rng: np.random.Generator, root: LaneArray
) -> None:
    """Draw T by Bartlett's decomposition; its row i has `freedom + step * i` degrees.

    With a step of one, T'T ~ Wishart(p + freedom - 1, inv(L L')).
    """
    for i in range(len(factor)):
        for j in range(i):
            root[i, j] = normal(rng)
        root[i, i] = sqrt(2 * gamma(rng, 0.5 * (freedom + step * i)))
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
    """Write T'T."""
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


class Hyperprior(NamedTuple):
    """log(excess / p) is logistic within its limits, and scale / (p + excess) has a level that
    is Gamma(shape, rate), where its present level counts as one."""

    shape: float
    rate: Lanes
    least_excess: float
    most_excess: float
    shared: np.bool_
    """Whether the lanes are components that share one prior, and not walkers with their own."""


@helper
def _log_normaliser(factor: LaneArray, freedom: Lanes, first: int) -> Lanes:
    """Sum the log normalisers of the rows of T from `first` on; row i has `freedom + i` degrees."""
    before, result = spread(0.0), spread(0.0)
    for i in range(len(factor)):
        own, degrees = log(factor[i, i]), freedom + i
        if i >= first:
            result += before + degrees * own + log_gamma(0.5 * degrees)
        before += own
    return result


@inner
def _common(value: Lanes, shared: np.bool_) -> Lanes:
    return spread(lane(value, 0)) if shared else value


@helper
def update_prior(
    scatters: LaneArray,
    counts: LaneArray,
    scale: LaneArray,
    excess: Lanes,
    first: int,
    prior: Hyperprior,
    rng: np.random.Generator,
) -> Lanes:
    """Rescale `scale` and return a new `excess`, by Metropolis steps.

    Given the covariances these two could hardly move, so the covariances are integrated out: the
    evidence is the normaliser under the posterior less that under the prior.
    """
    size = len(scale)
    factor, scale_factor = zeros((size, size)), zeros((size, size))
    cholesky(scale, size, scale_factor)
    freedom, current, level = size + excess, spread(-np.inf), spread(1.0)
    new_excess, new_level = excess, level
    for _ in range(1 + (N_STEPS if size <= DEAR_SIZE else 1)):  # The first scores the start.
        times = new_level * (size + new_excess) / freedom
        for i in range(size):
            factor[i, i] = scale_factor[i, i] / sqrt(times)
        target = -len(counts) * _log_normaliser(factor, new_excess + 1, first)
        for k in range(len(counts)):
            factorise_sum(scale, times, scatters[k], factor)
            target += _log_normaliser(factor, new_excess + counts[k] + 1, first)
        if prior.shared:
            target = spread(total(target))
        target += log(new_excess) - 2 * log(size + new_excess)
        target += prior.shape * log(new_level) - prior.rate * new_level
        chance = _common(uniform(rng), prior.shared)
        is_inside = (new_excess >= prior.least_excess) & (new_excess <= prior.most_excess)
        accept = (log(chance) < target - current) & is_inside
        current = where(accept, target, current)
        level, excess = where(accept, new_level, level), where(accept, new_excess, excess)

        reach = exp(-(1.5 + size / 200) * uniform(rng))  # No one step size suits every table.
        level_reach = 3 * reach / np.sqrt(size * len(counts) * (WIDTH if prior.shared else 1))
        new_excess = excess * exp(_common(reach * normal(rng), prior.shared))
        new_level = level * exp(_common(level_reach * normal(rng), prior.shared))
    for i in range(size):
        for j in range(i + 1):
            scale[i, j] *= level * (size + excess) / freedom
    return excess
