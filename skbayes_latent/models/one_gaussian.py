"""One Gaussian for all rows: the imputer's simplest model, and the regressor's for its predictors.

The prior's scale is a multiple of the identity. That multiple and the degrees of freedom are
learned, which shrinks wide tables as ridge regression does and lets exact relations stand.

A walker holds: excess, the scale's multiple, mean (p), precision (p, p), the missing entries.
"""

import numpy as np

from skbayes_latent._typing import Floats
from skbayes_latent.models import conjugate
from skbayes_latent.models.batches import Batch
from skbayes_latent.models.gaussian import factorise, new_pattern, read_pattern, solve_upper, whiten
from skbayes_latent.models.lane_math import (
    normal,
)
from skbayes_latent.models.lanes import (
    LaneArray,
    helper,
    kernel,
    lane_zeros,
    spread,
    view,
    zeros,
)

PRIOR_WEIGHT = 0.01
LEVEL_PRIOR = 1 / 3**2


def gaussian_start(size: int) -> Floats:
    """Return a walker's Gaussian at independent standard normals."""
    return np.concatenate([[1.0, 1.0], np.zeros(size), np.eye(size).ravel()])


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
    rng: np.random.Generator,
) -> LaneArray:
    """Draw the missing `entries`, and return the moments of the completed rows."""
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

    moments = zeros((size + 1, size + 1))
    moments[0, 0] = spread(observed[0, 0])
    for i in range(size):
        moments[i + 1, 0] = observed[i + 1, 0] + cross[i, size]
        moments[i + 1, i + 1] = observed[i + 1, i + 1] + cross[i, i]
        for j in range(i):
            moments[i + 1, j + 1] = observed[i + 1, j + 1] + cross[i, j] + cross[j, i]
    return moments


@helper
def update_gaussian(
    position: LaneArray, size: int, moments: LaneArray, rng: np.random.Generator
) -> None:
    """Draw the Gaussian of the leading `size` dimensions of the completed rows."""
    mean, precision, _ = gaussian_of(position, size)
    scatters, counts = zeros((1, size, size)), zeros((1,))
    conjugate.find_scatter(moments, PRIOR_WEIGHT, 0.0, scatters[0])
    counts[0] = moments[0, 0]

    scale = zeros((size, size))
    for i in range(size):
        scale[i, i] = position[1]
    position[0] = conjugate.update_prior(
        scatters, counts, scale, position[0], np.intp(0), LEVEL_PRIOR, np.intp(2), rng
    )
    position[1] = scale[0, 0]

    factor, root, offset = scatters[0], scale, zeros((size,))  # Both are reused in place.
    conjugate.factorise_sum(scale, spread(1.0), scatters[0], factor)
    conjugate.draw_root(factor, position[0] + counts[0], rng, root)
    conjugate.draw_offset(root, moments, PRIOR_WEIGHT, rng, offset)
    conjugate.find_mean(root, offset, mean)
    conjugate.find_precision(root, precision)


@kernel
def _sweep(
    position: Floats, rows: Floats, observed: Floats, most_gaps: int, rng: np.random.Generator
) -> None:
    mean, precision, entries = gaussian_of(view(position), rows.shape[1])
    moments = draw_gaps(rows, observed, most_gaps, mean, precision, entries, rng)
    update_gaussian(view(position), rows.shape[1], moments, rng)


def advance(position: Floats, batch: Batch, rng: np.random.Generator) -> None:
    """Sweep eight walkers, shaped (dimension, walker), once over a batch."""
    _sweep(position, batch.rows, batch.observed_moments, batch.most_gaps, rng)


def settle(batches: list[Batch], n_entries: int, rng: np.random.Generator) -> Floats:
    """Start eight walkers with room for `n_entries`, and sweep each of the batches."""
    start = gaussian_start(batches[0].rows.shape[1])
    position = lane_zeros(len(start) + n_entries)
    position[: len(start)] = start[:, None]
    for batch in batches:
        advance(position, batch, rng)
    return position


def parameters_of(positions: Floats, size: int) -> tuple[Floats, Floats]:
    """Return the mean and the precision of positions shaped (walker, dimension)."""
    precision = positions[:, 2 + size : 2 + size + size * size]
    return positions[:, 2 : 2 + size], precision.reshape(len(positions), size, size)
