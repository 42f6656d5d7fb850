"""The imputer's mixture, and the half of its Gibbs sweep that visits the rows.

    component k ~ Categorical(weights)
    level of each category column | k ~ Categorical(theta[k])
    numbers | levels, k ~ Normal, linear in the levels' embeddings

The embeddings are the first dimensions of a row. Each component is stored as one Gaussian over
all dimensions, in which the embeddings have the mean and covariance that theta implies. A missing
level is thereby integrated out as if it were normal. For an observed one, `corrections` trades
that normal density back for theta.
"""

from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.levels import Levels, gaussian_corrections
from skbayes_latent.models.gaussian.rows import (
    choose,
    factorise,
    log_diagonal,
    new_pattern,
    normalise,
    quadratic,
    read_pattern,
    solve_upper,
    whiten,
)
from skbayes_latent.models.simd.compiler import inner, kernel
from skbayes_latent.models.simd.lane_math import normal, uniform
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    lane,
    spread,
    view,
    where,
    zeros,
)


class Mixture(NamedTuple):
    """Parameters, as arrays whose last axis is the lanes. Stored ones lead with a pack axis."""

    constants: Floats
    """(component): log weight + log det precision / 2"""
    means: Floats
    """(component, dimension)"""
    precisions: Floats
    """(component, dimension, dimension)"""
    corrections: Floats
    """(component, level): log theta - log normal density of the level's embedding"""


def as_mixture(means: Floats, precisions: Floats, levels: Levels) -> Mixture:
    """Describe Gaussians, one a draw, as mixtures of one component."""
    constants = 0.5 * np.linalg.slogdet(precisions)[1]
    corrections = gaussian_corrections(levels, means, precisions)
    return Mixture(constants[:, None], means[:, None], precisions[:, None], corrections[:, None])


@inner
def weigh_components(
    row: Floats,
    codes: Integers,
    seen: Integers,
    gaps: Integers,
    changed: bool,
    constants: LaneArray,
    means: LaneArray,
    precisions: LaneArray,
    corrections: LaneArray,
    factors: LaneArray,
    bases: LaneArray,
    residual: LaneArray,
    shifts: LaneArray,
    weights: LaneArray,
) -> Lanes:
    """Write each component's probability, with the gaps integrated out; return the log density.

    `factors` and `bases` carry over from the last row unless its pattern has `changed`.
    """
    for k in range(len(weights)):
        if changed:
            factorise(precisions[k], gaps, factors[k])
            bases[k] = constants[k] + log_diagonal(factors[k], 0, len(gaps))
        length = whiten(row, seen, gaps, means[k], precisions[k], factors[k], residual, shifts[k])
        weight = bases[k] + 0.5 * length - quadratic(seen, precisions[k], residual)
        for code in codes:
            if code >= 0:
                weight += corrections[k, code]
        weights[k] = weight
    return normalise(weights)


@kernel
def draw_rows(
    rows: Floats,
    codes: Integers,
    most_gaps: int,
    mixture: Mixture,
    missing_entries: Floats,
    labels: Integers,
    rng: np.random.Generator,
) -> None:
    """Draw each row's component, and then its missing entries."""
    constants, means = view(mixture.constants), view(mixture.means)
    precisions, corrections = view(mixture.precisions), view(mixture.corrections)
    entries = view(missing_entries)
    n_components, size = means.shape
    pattern, factors = new_pattern(size), zeros((n_components, most_gaps, most_gaps))
    bases, weights = zeros((n_components,)), zeros((n_components,))
    residual, noise, shifts = zeros((size,)), zeros((size,)), zeros((n_components, size))
    slot = 0
    for n in range(len(rows)):
        seen, gaps, changed = read_pattern(rows[n], pattern)
        weigh_components(
            rows[n], codes[n], seen, gaps, changed, constants, means, precisions, corrections,
            factors, bases, residual, shifts, weights,
        )  # fmt: skip
        label = choose(weights, uniform(rng))
        for i in range(len(gaps)):
            noise[i] = normal(rng)
        for walker in range(WIDTH):
            labels[n, walker] = np.intp(lane(label, walker))
        for k in range(n_components):
            for i in range(len(gaps)):
                shifts[k, i] += noise[i]
            solve_upper(factors[k], len(gaps), shifts[k])
            for i in range(len(gaps)):
                value = means[k, gaps[i]] + shifts[k, i]
                entries[slot + i] = where(label == k, value, entries[slot + i])
        slot += len(gaps)


@kernel
def count_rows(
    rows: Floats,
    codes: Integers,
    entries: Floats,
    labels: Integers,
    moments: Floats,
    tallies: Floats,
) -> None:
    """Write each component's `moments` of its completed rows, and its `tallies` of levels."""
    n_components, size = moments.shape[0], moments.shape[1]
    n_blocks = (size + WIDTH - 1) // WIDTH
    # Walkers differ in their labels, so here the lanes run along a row instead.
    sums, completed = zeros((n_components, size, n_blocks)), np.zeros((n_blocks, WIDTH))
    blocks, cells = view(completed), completed.reshape(n_blocks * WIDTH)
    cells[0] = 1.0
    tallies[:] = 0.0
    for walker in range(WIDTH):
        slot = 0
        for n in range(len(rows)):
            k = labels[n, walker]
            for j in range(size - 2, -1, -1):
                cells[j + 1] = rows[n, j]
                if np.isnan(rows[n, j]):
                    cells[j + 1] = entries[slot, walker]
                    slot += 1
            for block in range(n_blocks):
                values = blocks[block]
                for i in range(block * WIDTH, size):
                    sums[k, i, block] += values * cells[i]
            for code in codes[n]:
                if code >= 0:
                    tallies[k, code, walker] += 1.0
        for k in range(n_components):
            for i in range(size):
                for j in range(i + 1):
                    moments[k, i, j, walker] = lane(sums[k, i, j // WIDTH], j % WIDTH)
                for block in range(n_blocks):
                    sums[k, i, block] = spread(0.0)
