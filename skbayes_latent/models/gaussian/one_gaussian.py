"""One Gaussian for all rows, sampled by eight walkers at once.

    covariance ~ InverseWishart(p + excess, scale I),   mean ~ Normal(0, covariance / PRIOR_WEIGHT)

`scale` and `excess` are learned, which shrinks wide tables as ridge regression does and lets exact
relations stand.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian import conjugate
from skbayes_latent.models.gaussian.batches import Batch, Rows
from skbayes_latent.models.gaussian.rows import (
    factorise,
    new_pattern,
    read_pattern,
    solve_upper,
    whiten,
)
from skbayes_latent.models.gaussian.spike_and_slab import free_coefficients
from skbayes_latent.models.sampling.layout import Layout
from skbayes_latent.models.simd.compiler import helper, inner, kernel
from skbayes_latent.models.simd.lane_math import normal
from skbayes_latent.models.simd.lanes import (
    LaneArray,
    lane_zeros,
    side_by_side,
    spread,
    view,
    zeros,
)

PRIOR_WEIGHT = 0.01
"""The mean's prior is worth this many rows."""
LEVEL_SHAPE = 0.5
"""scale / (p + excess) is Gamma with this shape and rate: near one, but exact relations may
take it to zero."""
WIDE = 16
"""From this many dimensions on, shrinkage can be strong enough to need `spike_and_slab`."""
ROWS_PER_DIMENSION = 3
"""With this many rows a dimension, the prior may be worth no more than the dimensions."""
LEAST_EXCESS = 2.0
"""A limit below this weakens the whole prior instead, by the root of their ratio."""


class Gaussian(NamedTuple):
    """The parameters of eight walkers, each with a last axis of lanes."""

    excess: Floats
    """(1)"""
    scale: Floats
    """(1)"""
    mean: Floats
    precision: Floats

    @classmethod
    def within(cls, parts: Any) -> Gaussian:
        return cls(parts.excess, parts.scale, parts.mean, parts.precision)


def gaussian_layout(size: int, **more: tuple[int, ...]) -> Layout:
    return Layout(excess=(1,), scale=(1,), mean=(size,), precision=(size, size), **more)


def most_excess(size: int, n_rows: float) -> float:
    """Limit shrinkage to what so few rows need. More would predict better, but bias analyses."""
    return size * (ROWS_PER_DIMENSION * size / n_rows) ** 2


def excess_limit(batch: Batch) -> float:
    """A weakened prior understates the noise of a column that few rows show, so it decides."""
    size, n_sparsest = batch.rows.shape[1], len(batch) * batch.observed_shares.min(initial=1.0)
    return max(most_excess(size, batch.n_paired), min(most_excess(size, n_sparsest), LEAST_EXCESS))


def start_gaussian(gaussian: Gaussian, scatter: Floats, n_rows: float, limit: float) -> None:
    """Set the walkers to the best prior on a grid, and to the precision that it gives.

    The prior takes short Metropolis steps, and would have far to go on a wide table or where rows
    show an exact relation. Gaps may count as zeros in `scatter`.
    """
    size, limit = len(scatter), max(limit, LEAST_EXCESS)
    lengths = np.sqrt(np.maximum(np.diagonal(scatter), 1) / n_rows)
    values, vectors = np.linalg.eigh(scatter / lengths / lengths[:, None])
    values = np.maximum(values, 0) + n_rows * conjugate.VARIANCE_FLOOR
    excess = np.geomspace(1, min(limit, 1000 * size + 1), 30)[:, None]
    scale = np.geomspace(1e-5, 2 * (size + excess.max()), 400)
    halves = (excess + 1 + np.arange(size)) / 2
    target = (gammaln(halves + n_rows / 2) - gammaln(halves)).sum(axis=1, keepdims=True)
    target = target + (size + excess) * size / 2 * np.log(scale)
    target -= (size + excess + n_rows) / 2 * np.log(scale[:, None] + values).sum(axis=1)
    row, column = np.unravel_index(target.argmax(), target.shape)
    precision = (size + excess[row] + n_rows) * (vectors / (scale[column] + values)) @ vectors.T
    gaussian.excess[:], gaussian.scale[:] = min(excess[row, 0], limit), scale[column]
    gaussian.mean[:], gaussian.precision[:] = 0.0, precision[..., None]


@inner
def add_products(
    row: Floats, seen: Integers, gaps: Integers, values: LaneArray, products: LaneArray
) -> None:
    """Add a row's products with its gaps' `values` to `products[gap, dimension or constant]`."""
    for i in range(len(gaps)):
        value, target = values[i], products[gaps[i]]
        for j in seen:
            target[j] += value * row[j]
        for k in range(i + 1):
            target[gaps[k]] += value * values[k]
        target[len(row)] += value


@helper
def join_moments(observed: Floats, products: LaneArray, moments: LaneArray) -> None:
    """Write the moments of completed rows, from those of observed cells and `add_products`."""
    size = len(products)
    moments[0, 0] = spread(observed[0, 0])
    for i in range(size):
        moments[i + 1, 0] = observed[i + 1, 0] + products[i, size]
        moments[i + 1, i + 1] = observed[i + 1, i + 1] + products[i, i]
        for j in range(i):
            moments[i + 1, j + 1] = observed[i + 1, j + 1] + products[i, j] + products[j, i]


@helper
def draw_gaps(
    rows: Rows,
    observed: Floats,
    groups: Integers,
    means: LaneArray,
    precision: LaneArray,
    entries: LaneArray,
    moments: LaneArray,
    rng: np.random.Generator,
) -> None:
    """Draw the missing `entries`, and write the `moments` of the completed rows.

    Row n has the mean `means[groups[n]]`.
    """
    size = len(precision)
    pattern, factor = new_pattern(size), zeros((rows.most_gaps, rows.most_gaps))
    residual, products, slot = zeros((size,)), zeros((size, size + 1)), 0
    for n in range(len(rows.cells)):
        row, mean = rows.cells[n], means[groups[n]]
        seen, gaps, changed = read_pattern(row, pattern)
        if len(gaps) == 0:
            continue
        if changed:
            factorise(precision, gaps, factor)
        values, slot = entries[slot:], slot + len(gaps)
        whiten(row, seen, gaps, mean, precision, factor, residual, values)
        for i in range(len(gaps)):
            values[i] += normal(rng)
        solve_upper(factor, len(gaps), values)
        for i in range(len(gaps)):
            values[i] += mean[gaps[i]]
        add_products(row, seen, gaps, values, products)
    join_moments(observed, products, moments)


@helper
def draw_gaussian(
    gaussian: Gaussian, moments: LaneArray, limit: float, rng: np.random.Generator
) -> None:
    """Draw the prior, with `excess` up to `limit`, and then the Gaussian of completed rows.

    `moments` may have more dimensions, after the Gaussian's.
    """
    excess, multiple, mean = view(gaussian.excess), view(gaussian.scale), view(gaussian.mean)
    size = len(mean)
    if size == 0:
        return
    scatters, scale, offset = zeros((1, size, size)), zeros((size, size)), zeros((size,))
    conjugate.find_scatter(moments, PRIOR_WEIGHT, scatters[0])
    for i in range(size):
        scale[i, i] = multiple[0]
    rate = LEVEL_SHAPE * multiple[0] / (size + excess[0])
    prior = conjugate.Hyperprior(LEVEL_SHAPE, rate, 0.0, max(limit, LEAST_EXCESS), np.bool_(False))
    count = moments[0, :1]
    excess[0] = conjugate.update_prior(scatters, count, scale, excess[0], np.intp(0), prior, rng)
    multiple[0] = scale[0, 0]

    factor, root = scatters[0], scale  # Both are reused in place.
    weight = min(1.0, np.sqrt(limit / LEAST_EXCESS))
    conjugate.factorise_sum(scale, spread(weight), scatters[0], factor)
    conjugate.draw_root(factor, weight * (excess[0] + 1) + count[0], weight, rng, root)
    if size >= WIDE:
        free_coefficients(factor, count[0], weight * multiple[0], root, rng)
    conjugate.draw_offset(root, moments, PRIOR_WEIGHT, rng, offset)
    conjugate.find_mean(root, offset, mean)
    conjugate.find_precision(root, view(gaussian.precision))


@kernel
def _complete(
    rows: Rows,
    observed: Floats,
    groups: Integers,
    means: Floats,
    precision: Floats,
    entries: Floats,
    moments: Floats,
    rng: np.random.Generator,
) -> None:
    draw_gaps(
        rows, observed, groups, view(means), view(precision), view(entries), view(moments), rng
    )


@kernel
def update_gaussian(
    gaussian: Gaussian, moments: Floats, limit: float, rng: np.random.Generator
) -> None:
    draw_gaussian(gaussian, view(moments), limit, rng)


def complete(
    batch: Batch,
    means: Floats,
    precision: Floats,
    entries: Floats,
    rng: np.random.Generator,
    groups: Integers | None = None,
) -> Floats:
    """Draw a batch's `entries` about its groups' `means`, and return the rows' moments."""
    groups = np.zeros(len(batch), dtype=np.intp) if groups is None else groups
    observed = batch.observed_moments
    moments = lane_zeros(*observed.shape)
    _complete(batch.bundle, observed, groups, means, precision, entries, moments, rng)
    return moments


@kernel
def _moments(rows: Rows, observed: Floats, entries: Floats, moments: Floats) -> None:
    size, values, slot = len(observed) - 1, view(entries), 0
    pattern, products = new_pattern(size), zeros((size, size + 1))
    for row in rows.cells:
        seen, gaps, _ = read_pattern(row, pattern)
        add_products(row, seen, gaps, values[slot:], products)
        slot += len(gaps)
    join_moments(observed, products, view(moments))


def moments_of(batch: Batch, entries: Floats) -> Floats:
    """Return the moments of a batch as eight walkers' `entries` complete it, by walker."""
    moments = lane_zeros(*batch.observed_moments.shape)
    _moments(batch.bundle, batch.observed_moments, side_by_side(entries), moments)
    return symmetric(moments)


def sweep(
    gaussian: Gaussian, batch: Batch, entries: Floats, limit: float, rng: np.random.Generator
) -> Floats:
    """Draw the entries, and then the Gaussian. Return the completed rows' moments."""
    moments = complete(batch, gaussian.mean[None], gaussian.precision, entries, rng)
    update_gaussian(gaussian, moments, limit, rng)
    return moments


def new_gaussian(size: int) -> Gaussian:
    layout = gaussian_layout(size)
    return Gaussian.within(layout.lanes(layout.lane_zeros()))


def symmetric(moments: Floats) -> Floats:
    """Turn moments shaped (i, j, lane), which hold their lower triangle, into (lane, i, j)."""
    lower = np.moveaxis(moments, -1, 0)
    return np.where(np.tri(len(moments), dtype=bool), lower, lower.swapaxes(1, 2))
