"""Kernels that condition new rows on stored draws: the gaps' distributions, and draws of them."""

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.levels import Levels
from skbayes_latent.models.gaussian.rows import (
    cholesky,
    choose,
    factorise,
    invert,
    new_pattern,
    normalise,
    read_pattern,
    solve_lower,
    solve_upper,
    substitute,
)
from skbayes_latent.models.predictive.marginals import truncated_normal
from skbayes_latent.models.simd.compiler import helper, kernel
from skbayes_latent.models.simd.lane_math import normal, total, uniform
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    lane,
    spread,
    sqrt,
    view,
    where,
    with_lane,
    zeros,
)
from skbayes_latent.models.table.mixture import Mixture, weigh_components

N_ATTEMPTS = 20
"""Rejection is exact. If it fails this often, a row's cells are truncated one by one."""


@helper
def _level_probabilities(
    embeddings: Floats,
    corrections: LaneArray,
    centre: LaneArray,
    inverse: LaneArray,
    top: int,
    stop: int,
    work: LaneArray,
    probabilities: LaneArray,
) -> None:
    """Write the probabilities of one column's levels.

    Its embedding is the gaps `top`, `top - 1`, ..., with means `centre`. Their covariance comes
    from the `stop` rows of inv(L).
    """
    width = len(centre)
    for i in range(width):
        for j in range(i + 1):
            entry = spread(0.0)
            for k in range(top - j, stop):
                entry += inverse[k, top - i] * inverse[k, top - j]
            work[i, j] = entry
    cholesky(work, width, work)
    residual = work[width]
    for c in range(len(probabilities)):
        for i in range(width):
            residual[i] = embeddings[c, i] - centre[i]
        probabilities[c] = corrections[c] - 0.5 * solve_lower(work, width, residual)
    normalise(probabilities)


@kernel
def condition(
    rows: Floats,
    codes: Integers,
    most_gaps: int,
    packs: Mixture,
    row_weights: Floats,
    gap_centres: Floats,
    gap_deviations: Floats,
    log_densities: Floats,
) -> None:
    """Describe each gap as a mixture of normals, over draws and components.

    Writes `log_densities` (row, pack) and `row_weights` (row, pack, component), and unless they
    are empty, `gap_centres` and `gap_deviations` (gap, pack, component).
    """
    all_weights, densities = view(row_weights), view(log_densities)
    centres, deviations = view(gap_centres), view(gap_deviations)
    n_packs, n_components, size = view(packs.means).shape
    factors, inverse = zeros((n_components, most_gaps, most_gaps)), zeros((most_gaps, most_gaps))
    bases, residual, shifts = zeros((n_components,)), zeros((size,)), zeros((n_components, size))
    for pack in range(n_packs):
        constants, means = view(packs.constants)[pack], view(packs.means)[pack]
        precisions, corrections = view(packs.precisions)[pack], view(packs.corrections)[pack]
        pattern, slot = new_pattern(size), 0
        for n in range(len(rows)):
            seen, gaps, changed = read_pattern(rows[n], pattern)
            densities[n, pack] = weigh_components(
                rows[n], codes[n], seen, gaps, changed, constants, means, precisions,
                corrections, factors, bases, residual, shifts, all_weights[n, pack],
            )  # fmt: skip
            for k in range(n_components if len(centres) else 0):
                solve_upper(factors[k], len(gaps), shifts[k])
                if changed:
                    invert(factors[k], len(gaps), inverse)
                for i in range(len(gaps)):
                    centres[slot + i, pack, k] = means[k, gaps[i]] + shifts[k, i]
                    if changed:
                        variance = spread(0.0)
                        for j in range(i, len(gaps)):
                            variance += inverse[j, i] * inverse[j, i]
                        deviations[slot + i, pack, k] = sqrt(variance)
                    else:
                        deviations[slot + i, pack, k] = deviations[slot + i - len(gaps), pack, k]
            slot += len(gaps)


@kernel
def predict_levels(
    rows: Floats,
    codes: Integers,
    most_gaps: int,
    packs: Mixture,
    levels: Levels,
    row_weights: Floats,
    gap_centres: Floats,
    result: Floats,
) -> None:
    """Add the probabilities of missing levels to `result` (row, level), after `condition`."""
    weights, centres = view(row_weights), view(gap_centres)
    n_packs, n_components, size = view(packs.means).shape
    widest = levels.embeddings.shape[1]
    factor, inverse = zeros((most_gaps, most_gaps)), zeros((most_gaps, most_gaps))
    centre, work = zeros((widest,)), zeros((widest + 1, widest))
    scratch, sums = zeros((result.shape[1],)), zeros((result.shape[1],))
    pattern, slot = new_pattern(size), 0
    for n in range(len(rows)):
        _, gaps, _ = read_pattern(rows[n], pattern)
        for index in range(n_packs * n_components if codes[n].min() < 0 else 0):
            pack, k = index // n_components, index % n_components
            factorise(view(packs.precisions)[pack, k], gaps, factor)
            invert(factor, len(gaps), inverse)
            top = len(gaps) - 1
            for column in range(codes.shape[1]):
                if codes[n, column] >= 0:
                    continue
                start, stop = levels.level_starts[column], levels.level_starts[column + 1]
                width = levels.dimension_starts[column + 1] - levels.dimension_starts[column]
                for i in range(width):
                    centre[i] = centres[slot + top - i, pack, k]
                _level_probabilities(
                    levels.embeddings[start:stop], view(packs.corrections)[pack, k][start:stop],
                    centre[:width], inverse, top, len(gaps), work, scratch[start:stop],
                )  # fmt: skip
                for c in range(start, stop):
                    sums[c] += weights[n, pack, k] * scratch[c]
                top -= width
        for c in range(len(sums)):
            result[n, c] = total(sums[c])
            sums[c] = spread(0.0)
        slot += len(gaps)


@helper
def _draw_level(
    embeddings: Floats,
    corrections: LaneArray,
    top: int,
    mean: LaneArray,
    factor: LaneArray,
    shift: LaneArray,
    width: int,
    probabilities: LaneArray,
    rng: np.random.Generator,
) -> Lanes:
    """Draw a column's level, given the later gaps, and condition the earlier gaps on it."""
    for c in range(len(probabilities)):
        distance = spread(0.0)
        for i in range(width):  # Entry `top - i` of L' (x - mean) - w, which is standard normal.
            entry = (embeddings[c, i] - mean[top - i]) / factor[top - i, top - i] - shift[top - i]
            for j in range(i):
                entry += factor[top - j, top - i] * (embeddings[c, j] - mean[top - j])
            distance += entry * entry
        probabilities[c] = corrections[c] - 0.5 * distance
    normalise(probabilities)
    level = choose(probabilities, uniform(rng))
    for i in range(width):
        value = spread(0.0)
        for index in range(WIDTH):
            value = with_lane(value, embeddings[np.intp(lane(level, index)), i], index)
        substitute(factor, top - i, value - mean[top - i], shift)
    return level


@kernel
def draw_cells(
    rows: Floats,
    codes: Integers,
    most_gaps: int,
    mixture: Mixture,
    levels: Levels,
    bounds: Floats,
    gap_values: Floats,
    gap_levels: Floats,
    rng: np.random.Generator,
) -> None:
    """Draw each row's gaps jointly, once a lane: levels first, then numbers within `bounds`.

    Writes `gap_values` (gap) and `gap_levels` (row, category column).
    """
    constants, means = view(mixture.constants), view(mixture.means)
    precisions, corrections = view(mixture.precisions), view(mixture.corrections)
    values, drawn = view(gap_values), view(gap_levels)
    (n_components, size), n_levels = means.shape, corrections.shape[1]
    pattern, factors = new_pattern(size), zeros((n_components, most_gaps, most_gaps))
    bases, weights = zeros((n_components,)), zeros((n_components,))
    residual, shifts = zeros((size,)), zeros((n_components, size))
    factor, shift, mean = zeros((most_gaps, most_gaps)), zeros((size,)), zeros((size,))
    correction, probabilities = zeros((n_levels,)), zeros((n_levels,))
    slot = 0
    for n in range(len(rows)):
        seen, gaps, changed = read_pattern(rows[n], pattern)
        weigh_components(
            rows[n], codes[n], seen, gaps, changed, constants, means, precisions,
            corrections, factors, bases, residual, shifts, weights,
        )  # fmt: skip
        failed = spread(1.0)
        for attempt in range(N_ATTEMPTS):
            label, pending, failed = choose(weights, uniform(rng)), failed > 0, spread(0.0)
            for k in range(n_components):
                chosen = label == k
                for i in range(len(gaps)):
                    mean[i] = where(chosen, means[k, gaps[i]], mean[i])
                    shift[i] = where(chosen, shifts[k, i], shift[i])
                    for j in range(i + 1):
                        factor[i, j] = where(chosen, factors[k, i, j], factor[i, j])
            top = len(gaps) - 1
            for column in range(codes.shape[1]):
                if codes[n, column] >= 0:
                    continue
                start, stop = levels.level_starts[column], levels.level_starts[column + 1]
                width = levels.dimension_starts[column + 1] - levels.dimension_starts[column]
                for k in range(n_components):
                    for c in range(start, stop):
                        correction[c] = where(label == k, corrections[k, c], correction[c])
                level = _draw_level(
                    levels.embeddings[start:stop], correction[start:stop], top, mean, factor, shift,
                    width, probabilities[start:stop], rng,
                )  # fmt: skip
                drawn[n, column] = where(pending, level, drawn[n, column])
                top -= width
            for i in range(top, -1, -1):
                low, high = bounds[gaps[i], 0], bounds[gaps[i], 1]
                centre = mean[i] + shift[i] * factor[i, i]
                if attempt < N_ATTEMPTS - 1:
                    value = centre + factor[i, i] * normal(rng)
                    failed = where(value < low, 1.0, where(value > high, 1.0, failed))
                else:
                    value = truncated_normal(centre, factor[i, i], low, high, uniform(rng))
                values[slot + i] = where(pending, value, values[slot + i])
                substitute(factor, i, value - mean[i], shift)
            failed = where(pending, failed, 0.0)
            if total(failed) == 0:
                break
        slot += len(gaps)
