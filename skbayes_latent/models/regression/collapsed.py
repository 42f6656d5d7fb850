"""Kernels for the special case of one Gaussian, plain columns and normal noise.

There the gaps can be integrated out. With L as in `gaussian.rows` and loadings = inv(L) coef[gaps],

    y | observed x ~ Normal(intercept + coef' E[x | observed x], noise^2 + |loadings|^2)

A walker's `theta` is (coef, intercept, noise). The priors are `priors.Ridge` and `priors.Flat`.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import Rows
from skbayes_latent.models.gaussian.conjugate import factorise_sum
from skbayes_latent.models.gaussian.one_gaussian import Gaussian, draw_gaps, draw_gaussian
from skbayes_latent.models.gaussian.rows import (
    factorise,
    log_diagonal,
    new_pattern,
    read_pattern,
    solve_lower,
    solve_upper,
    whiten,
)
from skbayes_latent.models.regression.outcomes import GRAM_FLOOR
from skbayes_latent.models.simd.compiler import helper, inner, kernel
from skbayes_latent.models.simd.lane_math import exp, gamma, log, normal, total, uniform
from skbayes_latent.models.simd.lanes import LaneArray, Lanes, spread, sqrt, view, where, zeros

SHORT_SHARE, SHORT_REACH = 0.25, 0.3
"""This share of the collapsed steps go this much less far, so as to escape from the tails."""
N_PENALTY_STEPS = 3


class Walkers(NamedTuple):
    """Each field leads with the packs, and ends with the lanes."""

    excess: Floats
    scale: Floats
    mean: Floats
    precision: Floats
    penalty: Floats
    theta: Floats
    entries: Floats
    """The gaps of the predictors and of y."""


class Tuning(NamedTuple):
    steps: Floats
    """(theta, free direction): a root of theta's posterior covariance"""
    reach: float
    """At one, and a normal posterior, a collapsed step is an independent draw."""


class Options(NamedTuple):
    ridge: bool
    intercept: bool
    joint: bool
    most_excess: float
    offsets: Floats
    """Without an intercept: what undoes the centring of each predictor, and of y."""


@inner
def _project(
    row: Floats,
    seen: Integers,
    gaps: Integers,
    centres: LaneArray,
    factor: LaneArray,
    theta: LaneArray,
    loadings: LaneArray,
) -> tuple[Lanes, Lanes]:
    """Return the mean and variance of y given the seen predictors. `loadings` gets inv(L) coef."""
    mean = theta[len(theta) - 2]
    for j in seen:
        mean += theta[j] * row[j]
    for i in range(len(gaps)):
        loadings[i] = theta[gaps[i]]
        mean += loadings[i] * centres[i]
    noise = theta[len(theta) - 1]
    return mean, noise * noise + solve_lower(factor, len(gaps), loadings)


@inner
def _gap_means(
    row: Floats,
    seen: Integers,
    gaps: Integers,
    mean: LaneArray,
    precision: LaneArray,
    factor: LaneArray,
    residual: LaneArray,
    centres: LaneArray,
) -> None:
    if len(gaps):
        whiten(row, seen, gaps, mean, precision, factor, residual, centres)
    solve_upper(factor, len(gaps), centres)
    for i in range(len(gaps)):
        centres[i] += mean[gaps[i]]


@kernel
def predict(
    batch: Rows,
    predictor_means: Floats,
    predictor_precisions: Floats,
    packed_thetas: Floats,
    outcome_means: Floats,
    outcome_deviations: Floats,
) -> None:
    """Write y's mean and standard deviation, shaped (row, pack, theta), given the seen cells.

    `packed_thetas` is shaped (pack, theta, p + 2): a pack of predictor draws may serve several.
    """
    means, precisions = view(predictor_means), view(predictor_precisions)
    thetas, centre, deviation = view(packed_thetas), view(outcome_means), view(outcome_deviations)
    rows = batch.cells
    size, factor = rows.shape[1], zeros((batch.most_gaps, batch.most_gaps))
    residual, centres, loadings = zeros((size,)), zeros((size,)), zeros((size,))
    for pack in range(len(means)):
        pattern, mean, precision = new_pattern(size), means[pack], precisions[pack]
        for n in range(len(rows)):
            seen, gaps, changed = read_pattern(rows[n], pattern)
            if changed:
                factorise(precision, gaps, factor)
            _gap_means(rows[n], seen, gaps, mean, precision, factor, residual, centres)
            for k in range(thetas.shape[1]):
                fit, variance = _project(
                    rows[n], seen, gaps, centres, factor, thetas[pack, k], loadings
                )
                centre[n, pack, k], deviation[n, pack, k] = fit, sqrt(variance)


class _Walker(NamedTuple):
    """One pack, as lanes."""

    mean: LaneArray
    precision: LaneArray
    penalty: LaneArray
    theta: LaneArray
    entries: LaneArray


@helper
def _walker(walkers: Walkers, pack: int) -> _Walker:
    return _Walker(
        view(walkers.mean)[pack],
        view(walkers.precision)[pack],
        view(walkers.penalty)[pack],
        view(walkers.theta)[pack],
        view(walkers.entries)[pack],
    )


@helper
def _log_likelihood(
    rows: Rows, walker: _Walker, theta: LaneArray, fresh: bool, gradient: LaneArray
) -> Lanes:
    """Return log p(y | observed predictors, theta), and add its gradient to `gradient`.

    If `fresh`, the gaps' conditional means are left in the walker's `entries`; if not, they are
    read from there.
    """
    mean, precision, size = walker.mean, walker.precision, len(walker.mean)
    pattern, factor = new_pattern(size), zeros((rows.most_gaps, rows.most_gaps))
    residual, loadings = zeros((size,)), zeros((size,))
    result, slot, noise = spread(0.0), 0, theta[size + 1]
    for row in rows.cells:
        if np.isnan(row[size]):
            continue
        seen, gaps, changed = read_pattern(row[:size], pattern)
        centres, slot = walker.entries[slot:], slot + len(gaps)
        if changed:
            factorise(precision, gaps, factor)
        if fresh:
            _gap_means(row, seen, gaps, mean, precision, factor, residual, centres)
        fit, variance = _project(row, seen, gaps, centres, factor, theta, loadings)
        solve_upper(factor, len(gaps), loadings)  # Now half the variance's gradient in coef[gaps].
        weight = 1 / variance
        by_mean = (row[size] - fit) * weight  # The derivative by the mean,
        by_variance = by_mean * by_mean - weight  # and twice that by the variance.
        result -= 0.5 * (log(variance) + (row[size] - fit) * by_mean)
        for j in seen:
            gradient[j] += by_mean * row[j]
        for i in range(len(gaps)):
            gradient[gaps[i]] += by_mean * centres[i] + by_variance * loadings[i]
        gradient[size] += by_mean
        gradient[size + 1] += by_variance * noise
    return result


@kernel
def add_information(rows: Rows, walkers: Walkers, result: Floats) -> None:
    """Add the lower triangle of the Fisher information on theta, in the first pack's lanes.

    A row informs theta through the mean of its y, and through the variance.
    """
    mean, precision, _, theta, _ = _walker(walkers, 0)
    size, information = len(mean), view(result)
    pattern, factor = new_pattern(size), zeros((rows.most_gaps, rows.most_gaps))
    residual, centres, loadings, terms = (
        zeros((size,)),
        zeros((size,)),
        zeros((size,)),
        zeros((size + 1,)),
    )
    terms[size], noise = spread(1.0), theta[size + 1]
    for row in rows.cells:
        if np.isnan(row[size]):
            continue
        seen, gaps, changed = read_pattern(row[:size], pattern)
        if changed:
            factorise(precision, gaps, factor)
        _gap_means(row, seen, gaps, mean, precision, factor, residual, centres)
        weight = 1 / _project(row, seen, gaps, centres, factor, theta, loadings)[1]
        solve_upper(factor, len(gaps), loadings)
        for j in seen:
            terms[j] = spread(row[j])
        for i in range(len(gaps)):
            terms[gaps[i]] = centres[i]
        for i in range(size + 1):
            for j in range(i + 1):
                information[i, j] += weight * terms[i] * terms[j]
        twice_squared = 2 * weight * weight
        for i in range(len(gaps)):
            information[size + 1, gaps[i]] += twice_squared * noise * loadings[i]
            for j in range(i, len(gaps)):
                information[gaps[i], gaps[j]] += twice_squared * loadings[i] * loadings[j]
        information[size + 1, size + 1] += twice_squared * noise * noise


@helper
def _log_prior(
    theta: LaneArray, coef_variance: Lanes, ridge: bool, n_rows: int, gradient: LaneArray
) -> Lanes:
    """Return the log prior of `theta` at a fixed s^2 / penalty, and write its gradient."""
    size = len(theta) - 2
    noise, length = theta[size + 1], spread(0.0)
    floor = n_rows * GRAM_FLOOR / (noise * noise)
    precision = floor + ridge / coef_variance
    for j in range(size):
        length += theta[j] * theta[j]
        gradient[j] = -precision * theta[j]
    overall = noise * noise + size * coef_variance
    gradient[size] = spread(0.0)
    gradient[size + 1] = floor * (1 + length) / noise - ridge * 2 * noise / overall
    return -0.5 * (precision * length + floor) - ridge * log(overall)


@helper
def _collapsed_step(
    rows: Rows, walker: _Walker, ridge: bool, tuning: Tuning, rng: np.random.Generator
) -> Lanes:
    """Move `theta` with the missing entries integrated out, and return 1 where it moved.

    This is a Langevin step in coordinates that `tuning` makes standard normal, with Crank-Nicolson
    weights. The `entries` are used as scratch, and must be drawn again afterwards.
    """
    (steps, reach), theta, penalty = tuning, walker.theta, walker.penalty
    size, n_free = steps.shape
    coef_variance = theta[size - 1] * theta[size - 1] / penalty[0]
    drift = where(uniform(rng) < SHORT_SHARE, SHORT_REACH * reach, reach)
    deviation = sqrt(drift * (2 - drift))
    trial, gradient, move = zeros((size,)), zeros((size,)), zeros((n_free,))
    log_ratio = spread(0.0)
    for j in range(size):
        trial[j] = theta[j]
    for sign in (-1.0, 1.0):  # at the start, and then at the proposal
        at_start = sign < 0
        log_ratio += sign * _log_prior(trial, coef_variance, ridge, len(rows.cells), gradient)
        log_ratio += sign * _log_likelihood(rows, walker, trial, at_start, gradient)
        for i in range(n_free):
            slope = spread(0.0)
            for j in range(size):
                slope += steps[j, i] * gradient[j]
            if at_start:
                move[i] = drift * slope + deviation * normal(rng)
                for j in range(size):
                    trial[j] += steps[j, i] * move[i]
            surprise = (move[i] + sign * drift * slope) / deviation
            log_ratio -= sign * 0.5 * surprise * surprise
    accept = log(uniform(rng)) < where(trial[size - 1] > 0, log_ratio, -np.inf)
    for j in range(size):
        theta[j] = where(accept, trial[j], theta[j])
    penalty[0] = theta[size - 1] * theta[size - 1] / coef_variance
    return where(accept, 1.0, 0.0)


@helper
def _conjugate_step(
    moments: LaneArray,
    options: Options,
    theta: LaneArray,
    penalty: LaneArray,
    rng: np.random.Generator,
) -> None:
    """Draw the penalty with `theta` integrated out, and then `theta`, from completed rows."""
    size, count = len(theta) - 2, moments[0, 0]
    gram, factor = zeros((size + 1, size + 1)), zeros((size + 1, size + 1))
    shrunk, offsets = zeros((size + 1, size + 1)), zeros((size + 1,))
    for i in range(size + 1):
        offsets[i] = -moments[i + 1, 0] / count if options.intercept else spread(options.offsets[i])
        shrunk[i, i] = spread(1.0 * (options.ridge and i < size))
        for j in range(i + 1):
            gram[i, j] = moments[i + 1, j + 1] + moments[i + 1, 0] * offsets[j]
            gram[i, j] += offsets[i] * (moments[j + 1, 0] + count * offsets[j])
        gram[i, i] += count * GRAM_FLOOR
    freedom = count - 1.0 * options.intercept - (0 if options.ridge else size + 1)

    if options.ridge:
        current, proposal = spread(-np.inf), penalty[0]
        for _ in range(1 + N_PENALTY_STEPS):  # The first round only scores the present value.
            factorise_sum(shrunk, proposal, gram, factor)
            evidence = log_diagonal(factor, 0, size) + freedom * log(factor[size, size])
            evidence += 0.5 * (size + 1) * log(proposal) - log(size + proposal)
            accept = log(uniform(rng)) < evidence - current
            current = where(accept, evidence, current)
            penalty[0] = where(accept, proposal, penalty[0])
            reach = exp(1.2 - 2.5 * uniform(rng))  # No one step size suits every table.
            proposal = penalty[0] * exp(reach * normal(rng))

    # The factor's last row holds inv(L) X'y, and 1 / sqrt(residual sum of squares).
    factorise_sum(shrunk, penalty[0], gram, factor)
    noise = 1 / (factor[size, size] * sqrt(2 * gamma(rng, 0.5 * freedom)))
    for j in range(size):
        theta[j] = factor[size, j] + noise * normal(rng)
    solve_upper(factor, size, theta)
    theta[size] = options.intercept * noise * normal(rng) / sqrt(count) - offsets[size]
    for j in range(size):
        theta[size] += theta[j] * offsets[j]
    theta[size + 1] = noise


@helper
def _join_outcome(walker: _Walker, mean: LaneArray, precision: LaneArray) -> None:
    """Write the Gaussian of (x, y). Its root gains the row (-coef, 1) / noise."""
    theta, size = walker.theta, len(walker.mean)
    mean[size], weight = theta[size], 1 / (theta[size + 1] * theta[size + 1])
    for i in range(size):
        mean[i] = walker.mean[i]
        mean[size] += theta[i] * mean[i]
        precision[i, size] = precision[size, i] = -theta[i] * weight
        for j in range(size):
            precision[i, j] = walker.precision[i, j] + theta[i] * theta[j] * weight
    precision[size, size] = weight


@kernel
def join_outcome(walkers: Walkers, means: Floats, precisions: Floats) -> None:
    for pack in range(len(means)):
        _join_outcome(_walker(walkers, pack), view(means)[pack], view(precisions)[pack])


@kernel
def sweep(
    rows: Rows,
    observed: Floats,
    walkers: Walkers,
    options: Options,
    collapsed: bool,
    tuning: Tuning,
    rng: np.random.Generator,
) -> float:
    """Move theta if `collapsed`, draw the entries, and draw the Gaussian and theta from them.

    Return how many collapsed steps moved.
    """
    size, n_moved = rows.cells.shape[1], 0.0
    means, precision, moments = zeros((1, size)), zeros((size, size)), zeros((size + 1, size + 1))
    groups = np.zeros(len(rows.cells), dtype=np.intp)
    for pack in range(len(walkers.theta)):
        walker = _walker(walkers, pack)
        if collapsed:
            n_moved += total(_collapsed_step(rows, walker, options.ridge, tuning, rng))
        _join_outcome(walker, means[0], precision)
        draw_gaps(rows, observed, groups, means, precision, walker.entries, moments, rng)
        if options.joint:
            excess, scale = walkers.excess[pack], walkers.scale[pack]
            gaussian = Gaussian(excess, scale, walkers.mean[pack], walkers.precision[pack])
            draw_gaussian(gaussian, moments, options.most_excess, rng)
        _conjugate_step(moments, options, walker.theta, walker.penalty, rng)
    return n_moved
