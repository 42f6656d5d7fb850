"""One Gaussian for all rows: the imputer's simplest model, and the regressor's for its predictors.

The prior's scale is a multiple of the identity. That multiple and the degrees of freedom are
learned, which shrinks wide tables as ridge regression does and lets exact relations stand.

Among many unrelated columns that shrinkage would erase a strong relation. So from `WIDE` columns
on, each column's regression on those before it may instead take a loose prior: a scale of one and
one degree of freedom.

A walker holds: excess, the scale's multiple, mean (p), precision (p, p), the missing entries.
"""

import math

import numpy as np
from scipy.special import gammaln

from skbayes_latent._typing import Floats
from skbayes_latent.models.gaussian import conjugate
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.rows import (
    factorise,
    new_pattern,
    read_pattern,
    solve_upper,
    whiten,
)
from skbayes_latent.models.simd.compiler import helper, kernel
from skbayes_latent.models.simd.lane_math import log, normal, total, uniform
from skbayes_latent.models.simd.lanes import LaneArray, lane_zeros, spread, view, where, zeros

PRIOR_WEIGHT = 0.01
LEVEL_PRIOR = 1 / 3**2
WIDE = 16
LOOSE_ODDS = 0.01


def gaussian_start(batch: Batch, size: int, *, learned: bool = True) -> Floats:
    """Return a walker's Gaussian for the leading `size` dimensions, with gaps taken at zero.

    The shrinkage takes short Metropolis steps, and has far to go on a wide table or where complete
    rows show an exact relation. There it starts at its best value on a grid.
    """
    is_complete = batch.n_gaps == 0 and len(batch) > size > 1
    if not (learned and (size >= WIDE or is_complete)):
        return np.concatenate([[1.0, 1.0], np.zeros(size), np.eye(size).ravel()])
    scatter, n_rows = batch.observed_moments[1 : size + 1, 1 : size + 1], len(batch)
    lengths = np.sqrt(np.maximum(np.diagonal(scatter), 1) / n_rows)
    values, vectors = np.linalg.eigh(scatter / lengths / lengths[:, None])
    values = np.maximum(values, 0) + n_rows * conjugate.VARIANCE_FLOOR
    excess, scale = np.geomspace(1, 100 * size, 60)[:, None], np.geomspace(1e-5, 200 * size, 500)
    halves = (excess + 1 + np.arange(size)) / 2
    target = (gammaln(halves + n_rows / 2) - gammaln(halves)).sum(axis=1, keepdims=True)
    target = target + (size + excess) * size / 2 * np.log(scale)
    target -= (size + excess + n_rows) / 2 * np.log(scale[:, None] + values).sum(axis=1)
    row, column = np.unravel_index(target.argmax(), target.shape)
    precision = (size + excess[row] + n_rows) * (vectors / (scale[column] + values)) @ vectors.T
    return np.concatenate([excess[row], [scale[column]], np.zeros(size), precision.ravel()])


@helper
def gaussian_of(position: LaneArray, size: int) -> tuple[LaneArray, LaneArray, LaneArray]:
    """Return views of a position: the mean, the precision, and whatever follows them."""
    stop = 2 + size + size * size
    return position[2 : 2 + size], position[2 + size : stop].reshape((size, size)), position[stop:]


@helper
def draw_gaps(
    rows: Floats,
    observed: Floats,
    most_gaps: int,
    mean: LaneArray,
    precision: LaneArray,
    entries: LaneArray,
    moments: LaneArray,
    rng: np.random.Generator,
) -> None:
    """Draw the missing `entries`, and write the `moments` of the completed rows."""
    size = len(mean)
    pattern, factor = new_pattern(size), zeros((most_gaps, most_gaps))
    residual, draw = zeros((size,)), zeros((size,))
    cross = zeros((size + 1, size + 1))  # [gap, anything], each pair of gaps once
    slot = 0
    for n in range(len(rows)):
        seen, gaps, changed = read_pattern(rows[n], pattern)
        if changed:
            factorise(precision, gaps, factor)
        if len(gaps):
            whiten(rows[n], seen, gaps, mean, precision, factor, residual, draw)
        for i in range(len(gaps)):
            draw[i] += normal(rng)
        solve_upper(factor, len(gaps), draw)
        for i in range(len(gaps)):
            value = entries[slot] = draw[i] = draw[i] + mean[gaps[i]]
            slot += 1
            for j in seen:
                cross[gaps[i], j] += value * rows[n, j]
            for k in range(i + 1):
                cross[gaps[i], gaps[k]] += value * draw[k]
            cross[gaps[i], size] += value

    moments[0, 0] = spread(observed[0, 0])
    for i in range(size):
        moments[i + 1, 0] = observed[i + 1, 0] + cross[i, size]
        moments[i + 1, i + 1] = observed[i + 1, i + 1] + cross[i, i]
        for j in range(i):
            moments[i + 1, j + 1] = observed[i + 1, j + 1] + cross[i, j] + cross[j, i]


@helper
def update_gaussian(
    position: LaneArray, size: int, moments: LaneArray, rng: np.random.Generator
) -> None:
    """Draw the Gaussian of the leading `size` dimensions of the completed rows.

    The top row of `moments`, unused by its lower triangle, is left marking the loose rows of T.
    """
    if size == 0:
        return
    mean, precision, _ = gaussian_of(position, size)
    scatters, counts, scale = zeros((1, size, size)), zeros((1,)), zeros((size, size))
    conjugate.find_scatter(moments, PRIOR_WEIGHT, 0.0, scatters[0])
    counts[0] = moments[0, 0]
    for i in range(size):
        scale[i, i] = spread(1.0)

    n_loose = size if size >= WIDE else 0
    loose_factor, odds = zeros((n_loose, n_loose)), zeros((n_loose,))
    conjugate.factorise_sum(scale[:n_loose], spread(1.0), scatters[0], loose_factor)
    conjugate.add_normalisers(loose_factor, counts[0] + 1, 0.0, 1.0, odds)
    for i in range(n_loose):
        odds[i] += math.log(LOOSE_ODDS) - math.lgamma(0.5)

    for i in range(size):
        scale[i, i] = position[1]
    position[0] = conjugate.update_prior(
        scatters, counts, scale, position[0], np.intp(0), LEVEL_PRIOR, odds, rng
    )
    position[1] = scale[0, 0]

    factor, root, offset = scatters[0], scale, zeros((size,))  # Both are reused in place.
    conjugate.factorise_sum(scale, spread(1.0), scatters[0], factor)
    conjugate.draw_root(factor, position[0] + counts[0], rng, root)
    for i in range(n_loose):
        chance = uniform(rng)
        loose = moments[0, i + 1] = where(log(chance / (1 - chance)) < odds[i], 1.0, 0.0)
        if total(loose):
            conjugate.draw_bartlett_row(i, counts[0] + 1, rng, offset)
            solve_upper(loose_factor, i + 1, offset)
            for j in range(i + 1):
                root[i, j] = where(loose > 0, offset[j], root[i, j])
    conjugate.draw_offset(root, moments, PRIOR_WEIGHT, rng, offset)
    conjugate.find_mean(root, offset, mean)
    conjugate.find_precision(root, precision)


@kernel
def _sweep(
    position: Floats,
    rows: Floats,
    observed: Floats,
    most_gaps: int,
    moments: Floats,
    rng: np.random.Generator,
) -> None:
    mean, precision, entries = gaussian_of(view(position), rows.shape[1])
    draw_gaps(rows, observed, most_gaps, mean, precision, entries, view(moments), rng)
    update_gaussian(view(position), rows.shape[1], view(moments), rng)


def advance(position: Floats, batch: Batch, rng: np.random.Generator) -> Floats:
    """Sweep eight walkers, shaped (dimension, walker), over a batch. Return the rows' moments."""
    moments = lane_zeros(*batch.observed_moments.shape)
    _sweep(position, batch.rows, batch.observed_moments, batch.most_gaps, moments, rng)
    return moments


def expected_gaussian(moments: Floats, excess: float, scale: float) -> tuple[Floats, Floats]:
    """Return the posterior mean of the mean and of the precision, given what `advance` returned."""
    count, sums, size = moments[0, 0], moments[1:, 0], len(moments) - 1
    scatter = np.tril(moments[1:, 1:]) + np.tril(moments[1:, 1:], -1).T
    mean = sums / (count + PRIOR_WEIGHT)
    scatter += count * conjugate.VARIANCE_FLOOR * np.eye(size) - np.outer(mean, sums)

    def root(ridge: float, freedom: float) -> Floats:
        return math.sqrt(freedom) * np.linalg.inv(
            np.linalg.cholesky(scatter + ridge * np.eye(size))
        )

    rows, loose = root(scale, size + excess + count), moments[0, 1:] > 0.5
    if loose.any():
        rows[loose] = root(1.0, count + 1)[loose]
    return mean, rows.T @ rows


def settle(batches: list[Batch], rng: np.random.Generator, room: int = 0) -> Floats:
    """Start eight walkers, with `room` for that many entries at least, and sweep each batch."""
    n_entries = max(room, *(batch.n_gaps for batch in batches))
    start = gaussian_start(batches[0], batches[0].rows.shape[1])
    position = lane_zeros(len(start) + n_entries)
    position[: len(start)] = start[:, None]
    for batch in batches:
        advance(position, batch, rng)
    return position


def entries_of(position: Floats, batch: Batch) -> Floats:
    """Return the missing entries, shaped (gap, walker), after a sweep of this batch."""
    size = batch.rows.shape[1]
    return position[2 + size + size * size :][: batch.n_gaps]


def parameters_of(positions: Floats, size: int) -> tuple[Floats, Floats]:
    """Return the mean and the precision of positions shaped (walker, dimension)."""
    precision = positions[:, 2 + size : 2 + size + size * size]
    return positions[:, 2 : 2 + size], precision.reshape(len(positions), size, size)
