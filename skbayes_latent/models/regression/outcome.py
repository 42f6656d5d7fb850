"""Kernels for the regression's outcome: y = intercept + coef'x + noise, on standardised columns.

A walker's `line` is (coef, intercept, noise standard deviation s). The ridge prior is

    coef ~ Normal(0, s^2 / penalty),   p / (p + penalty) ~ Beta(1/2, 1/2),   density of s: 1 / s

where the Beta variable is the R^2 that the prior expects. The flat prior is flat in s too.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.conjugate import factorise_sum
from skbayes_latent.models.gaussian.rows import (
    factorise,
    log_diagonal,
    new_pattern,
    read_pattern,
    solve_lower,
    solve_upper,
    whiten,
)
from skbayes_latent.models.simd.compiler import helper, inner, kernel
from skbayes_latent.models.simd.lane_math import exp, gamma, log, normal, uniform
from skbayes_latent.models.simd.lanes import LaneArray, Lanes, spread, sqrt, view, where, zeros

NOISE_FLOOR = 1e-12
"""Added to each variance, so that an exact fit and collinear predictors stay finite."""


class Options(NamedTuple):
    ridge: bool
    intercept: bool
    joint: bool
    offsets: Floats
    """Without an intercept: what undoes the centring of each predictor, and of y."""


@inner
def _project(
    row: Floats,
    seen: Integers,
    gaps: Integers,
    centres: LaneArray,
    factor: LaneArray,
    line: LaneArray,
    lean: LaneArray,
) -> tuple[Lanes, Lanes]:
    """Return the mean and variance of y given the observed predictors; `lean` gets inv(L) coef."""
    mean = line[len(line) - 2]
    for j in seen:
        mean += line[j] * row[j]
    for i in range(len(gaps)):
        lean[i] = line[gaps[i]]
        mean += lean[i] * centres[i]
    noise = line[len(line) - 1]
    return mean, noise * noise + solve_lower(factor, len(gaps), lean)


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
    rows: Floats,
    most_gaps: int,
    predictor_means: Floats,
    predictor_precisions: Floats,
    packed_lines: Floats,
    outcome_means: Floats,
    outcome_deviations: Floats,
) -> None:
    """Write y's mean and standard deviation, shaped (row, pack, line), given the seen cells.

    `packed_lines` is shaped (pack, line, p + 2): a pack of predictor draws may serve several.
    """
    means, precisions = view(predictor_means), view(predictor_precisions)
    lines, centre, deviation = view(packed_lines), view(outcome_means), view(outcome_deviations)
    size, factor = rows.shape[1], zeros((most_gaps, most_gaps))
    residual, centres, lean = zeros((size,)), zeros((size,)), zeros((size,))
    for pack in range(len(means)):
        pattern, mean, precision = new_pattern(size), means[pack], precisions[pack]
        for n in range(len(rows)):
            seen, gaps, changed = read_pattern(rows[n], pattern)
            if changed:
                factorise(precision, gaps, factor)
            _gap_means(rows[n], seen, gaps, mean, precision, factor, residual, centres)
            for k in range(lines.shape[1]):
                fit, variance = _project(rows[n], seen, gaps, centres, factor, lines[pack, k], lean)
                centre[n, pack, k], deviation[n, pack, k] = fit, sqrt(variance)


@helper
def _log_likelihood(
    rows: Floats,
    most_gaps: int,
    mean: LaneArray,
    precision: LaneArray,
    line: LaneArray,
    entries: LaneArray,
    fresh: bool,
    gradient: LaneArray,
    information: LaneArray,
) -> Lanes:
    """Return log p(y | observed predictors, line), and add its gradient to `gradient`.

    If `fresh`, the gaps' conditional means are left in `entries`; if not, they are read from
    there. Unless it is empty, `information` gains the Fisher information's lower triangle.
    """
    size = len(mean)
    pattern, factor = new_pattern(size), zeros((most_gaps, most_gaps))
    residual, lean, design = zeros((size,)), zeros((size,)), zeros((size + 1,))
    result, slot, noise = spread(0.0), 0, line[size + 1]
    for n in range(len(rows)):
        row, outcome = rows[n], rows[n, size]
        if np.isnan(outcome):
            continue
        seen, gaps, changed = read_pattern(row[:size], pattern)
        centres, slot = entries[slot:], slot + len(gaps)
        if changed:
            factorise(precision, gaps, factor)
        if fresh:
            _gap_means(row, seen, gaps, mean, precision, factor, residual, centres)
        fit, variance = _project(row, seen, gaps, centres, factor, line, lean)
        solve_upper(factor, len(gaps), lean)  # Now half the variance's gradient in the gaps' coef.
        weight = 1 / variance
        pull = (outcome - fit) * weight
        stretch = pull * pull - weight
        result -= 0.5 * (log(variance) + (outcome - fit) * pull)
        for j in seen:
            gradient[j] += pull * row[j]
        for i in range(len(gaps)):
            gradient[gaps[i]] += pull * centres[i] + stretch * lean[i]
        gradient[size] += pull
        gradient[size + 1] += stretch * noise
        if len(information):
            for j in range(size + 1):
                design[j] = spread(row[j] if j < size else 1.0)
            for i in range(len(gaps)):
                design[gaps[i]] = centres[i]
            _add_information(design, gaps, lean, noise, weight, information)
    return result


@inner
def _add_information(
    design: LaneArray,
    gaps: Integers,
    lean: LaneArray,
    noise: Lanes,
    weight: Lanes,
    information: LaneArray,
) -> None:
    """Add one row's part, through the mean of its y and through the variance."""
    last, twice_squared = len(design), 2 * weight * weight
    for i in range(len(design)):
        for j in range(i + 1):
            information[i, j] += weight * design[i] * design[j]
    for i in range(len(gaps)):
        information[last, gaps[i]] += twice_squared * noise * lean[i]
        for j in range(i, len(gaps)):
            information[gaps[i], gaps[j]] += twice_squared * lean[i] * lean[j]
    information[last, last] += twice_squared * noise * noise


@helper
def _log_prior(
    line: LaneArray, coef_variance: Lanes, ridge: bool, n_rows: int, gradient: LaneArray
) -> Lanes:
    """Return the log prior of `line` at a fixed s^2 / penalty, and write its gradient."""
    size = len(line) - 2
    noise, length = line[size + 1], spread(0.0)
    floor = n_rows * NOISE_FLOOR / (noise * noise)
    precision = floor + ridge / coef_variance
    for j in range(size):
        length += line[j] * line[j]
        gradient[j] = 0 - precision * line[j]
    overall = noise * noise + size * coef_variance
    gradient[size] = spread(0.0)
    gradient[size + 1] = floor * (1 + length) / noise - ridge * 2 * noise / overall
    return -0.5 * (precision * length + floor) - ridge * log(overall)


@helper
def collapsed_step(
    rows: Floats,
    most_gaps: int,
    ridge: bool,
    steps: Floats,
    reach: float,
    mean: LaneArray,
    precision: LaneArray,
    line: LaneArray,
    penalty: LaneArray,
    entries: LaneArray,
    information: LaneArray,
    rng: np.random.Generator,
) -> Lanes:
    """Move `line` with the missing entries integrated out, and return 1 where it moved.

    This is a Langevin step in coordinates that `steps` makes standard normal, with Crank-Nicolson
    weights. At `reach` 1 and a normal posterior it is an independent draw, always accepted.
    `entries` is used as scratch, and must be drawn again afterwards.
    """
    size, n_free = steps.shape
    coef_variance = line[size - 1] * line[size - 1] / penalty[0]
    drift = where(uniform(rng) < 0.75, reach, 0.3 * reach)  # Short steps escape from the tails.
    deviation = sqrt(drift * (2 - drift))
    trial, gradient, move = zeros((size,)), zeros((size,)), zeros((n_free,))
    log_ratio = spread(0.0)
    for j in range(size):
        trial[j] = line[j]
    for sign in (-1.0, 1.0):  # at the start, and then at the proposal
        at_start = sign < 0
        log_ratio += sign * _log_prior(trial, coef_variance, ridge, len(rows), gradient)
        log_ratio += sign * _log_likelihood(
            rows, most_gaps, mean, precision, trial, entries, at_start, gradient,
            information[: len(information) * at_start],
        )  # fmt: skip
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
        line[j] = where(accept, trial[j], line[j])
    penalty[0] = line[size - 1] * line[size - 1] / coef_variance
    return where(accept, 1.0, 0.0)


@helper
def conjugate_step(
    moments: LaneArray,
    options: Options,
    line: LaneArray,
    penalty: LaneArray,
    rng: np.random.Generator,
) -> None:
    """Draw the penalty with `line` integrated out, and then `line`, from completed rows."""
    size, count = len(line) - 2, moments[0, 0]
    gram, factor = zeros((size + 1, size + 1)), zeros((size + 1, size + 1))
    shrunk, offsets = zeros((size + 1, size + 1)), zeros((size + 1,))
    for i in range(size + 1):
        offsets[i] = (
            0 - moments[i + 1, 0] / count if options.intercept else spread(options.offsets[i])
        )
        shrunk[i, i] = spread(1.0 * (options.ridge and i < size))
        for j in range(i + 1):
            gram[i, j] = moments[i + 1, j + 1] + moments[i + 1, 0] * offsets[j]
            gram[i, j] += offsets[i] * (moments[j + 1, 0] + count * offsets[j])
        gram[i, i] += count * NOISE_FLOOR
    freedom = count - 1.0 * options.intercept - (0 if options.ridge else size + 1)

    current, proposal = spread(-np.inf), penalty[0]
    for _ in range(4 if options.ridge else 0):  # The first round only scores the present value.
        factorise_sum(shrunk, proposal, gram, factor)
        evidence = log_diagonal(factor, 0, size) + freedom * log(factor[size, size])
        evidence += 0.5 * (size + 1) * log(proposal) - log(size + proposal)
        accept = log(uniform(rng)) < evidence - current
        current, penalty[0] = where(accept, evidence, current), where(accept, proposal, penalty[0])
        proposal = penalty[0] * exp(exp(1.2 - 2.5 * uniform(rng)) * normal(rng))

    # The factor's last row holds inv(L) X'y, and 1 / sqrt(residual sum of squares).
    factorise_sum(shrunk, penalty[0], gram, factor)
    noise = 1 / (factor[size, size] * sqrt(2 * gamma(rng, 0.5 * freedom)))
    for j in range(size):
        line[j] = factor[size, j] + noise * normal(rng)
    solve_upper(factor, size, line)
    line[size] = options.intercept * noise * normal(rng) / sqrt(count) - offsets[size]
    for j in range(size):
        line[size] += line[j] * offsets[j]
    line[size + 1] = noise
