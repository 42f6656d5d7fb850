"""The Gaussian core, part one: condition a row on its observed cells.

With precision P, observed cells o and gaps g, let L L' = P[g, g] and
w = -inv(L) P[g, o] (x[o] - mean[o]). Then

    conditional mean      mean[g] + inv(L') w
    conditional draw      mean[g] + inv(L') (w + z),  z standard normal
    log density of x[o]   (log det P - log det P[g, g] - r' P[o, o] r + w'w) / 2 + constant

where r = x[o] - mean[o]. A Cholesky factor holds the reciprocals of its diagonal, so that solves
only multiply. Rows sorted by `pattern_order` share the factor while their pattern lasts.
"""

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.lane_math import (
    exp,
    log,
    maximum,
)
from skbayes_latent.models.lanes import (
    LaneArray,
    Lanes,
    helper,
    inner,
    spread,
    sqrt,
    where,
)

RELATIVE_PIVOT_FLOOR = 1e-15
"""Rounding can make a pivot of a nearly singular matrix negative."""


def pattern_order(missing: Booleans) -> Integers:
    """Order rows by their number of gaps, and then by pattern."""
    leading = missing[:, :48]
    keys = missing.sum(axis=1) << 48
    for shift, bits in enumerate(np.packbits(leading, axis=1).T):
        keys |= bits.astype(np.intp) << (8 * shift)
    return np.argsort(keys, kind="stable")


@helper
def new_pattern(n_dimensions: int) -> Integers:
    """Return room for `read_pattern`: the observed dimensions, the gaps, and a mask of the gaps."""
    return np.full((3, n_dimensions), 2, dtype=np.uintp)


@helper
def read_pattern(row: Floats, pattern: Integers) -> tuple[Integers, Integers, bool]:
    """Return a row's observed dimensions, its gaps, and whether they differ from the last row's.

    Both run from the last dimension to the first.
    """
    n_seen, n_gaps, changed = 0, 0, len(row) == 0
    for j in range(len(row) - 1, -1, -1):
        is_gap = np.isnan(row[j])
        changed |= pattern[2, j] != is_gap
        pattern[0, n_seen], pattern[1, n_gaps], pattern[2, j] = j, j, is_gap
        n_seen += not is_gap
        n_gaps += is_gap
    return pattern[0, :n_seen], pattern[1, :n_gaps], changed


@inner
def factorise(matrix: LaneArray, index: Integers, factor: LaneArray) -> None:
    """Write the lower Cholesky factor of `matrix[index][:, index]`."""
    for i in range(len(index)):
        pivot = matrix[index[i], index[i]]
        floor = pivot * RELATIVE_PIVOT_FLOOR
        for j in range(i):
            entry = matrix[index[i], index[j]]
            for k in range(j):
                entry -= factor[i, k] * factor[j, k]
            entry *= factor[j, j]
            factor[i, j] = entry
            pivot -= entry * entry
        factor[i, i] = 1 / sqrt(maximum(pivot, floor))


@helper
def cholesky(matrix: LaneArray, size: int, factor: LaneArray) -> None:
    """Factorise the leading `size` rows of a matrix, reading its lower triangle."""
    factorise(matrix, np.arange(size).view(np.uintp), factor)


@inner
def log_diagonal(factor: LaneArray, first: int, stop: int) -> Lanes:
    """Return the summed logs of a stretch of the stored diagonal: -log det / 2 for a factor."""
    result, product = spread(0.0), spread(1.0)
    for i in range(first, stop):
        product *= factor[i, i]
        if (i - first) % 16 == 15:  # before the product can overflow
            result += log(product)
            product = spread(1.0)
    return result + log(product)


@inner
def solve_lower(factor: LaneArray, size: int, vector: LaneArray) -> Lanes:
    """Replace `vector` by inv(L) vector, and return its squared length."""
    length = spread(0.0)
    for i in range(size):
        entry = vector[i]
        for j in range(i):
            entry -= factor[i, j] * vector[j]
        entry *= factor[i, i]
        vector[i] = entry
        length += entry * entry
    return length


@inner
def solve_upper(factor: LaneArray, size: int, vector: LaneArray) -> None:
    """Replace `vector` by inv(L') vector."""
    for i in range(size - 1, -1, -1):
        entry = vector[i] * factor[i, i]
        vector[i] = entry
        for j in range(i):
            vector[j] -= factor[i, j] * entry


@inner
def whiten(
    row: Floats,
    seen: Integers,
    gaps: Integers,
    mean: LaneArray,
    precision: LaneArray,
    factor: LaneArray,
    residual: LaneArray,
    shift: LaneArray,
) -> Lanes:
    """Write r to `residual` and w to `shift`, and return w'w."""
    for j in range(len(seen)):
        residual[j] = row[seen[j]] - mean[seen[j]]
    for i in range(len(gaps)):
        entry = spread(0.0)
        for j in range(len(seen)):
            entry -= precision[gaps[i], seen[j]] * residual[j]
        shift[i] = entry
    return solve_lower(factor, len(gaps), shift)


@inner
def quadratic(seen: Integers, precision: LaneArray, residual: LaneArray) -> Lanes:
    """Return r' P[o, o] r / 2."""
    result = spread(0.0)
    for i in range(len(seen)):
        entry = 0.5 * precision[seen[i], seen[i]] * residual[i]
        for j in range(i):
            entry += precision[seen[i], seen[j]] * residual[j]
        result += entry * residual[i]
    return result


@inner
def invert(factor: LaneArray, size: int, inverse: LaneArray) -> None:
    """Write inv(L), whose columns' inner products are the gaps' covariances."""
    for i in range(size):
        for j in range(i):
            inverse[i, j] = spread(0.0)
        for k in range(i):
            entry = factor[i, k] * factor[i, i]
            for j in range(k + 1):
                inverse[i, j] -= entry * inverse[k, j]
        inverse[i, i] = factor[i, i]


@inner
def normalise(weights: LaneArray) -> Lanes:
    """Replace log weights by probabilities, and return the log of their sum."""
    top = weights[0]
    for k in range(1, len(weights)):
        top = maximum(weights[k], top)
    mass = spread(0.0)
    for k in range(len(weights)):
        weights[k] = exp(weights[k] - top)
        mass += weights[k]
    share = 1 / mass
    for k in range(len(weights)):
        weights[k] *= share
    return top + log(mass)


@inner
def choose(probabilities: LaneArray, chance: Lanes) -> Lanes:
    """Return the index that a uniform `chance` selects."""
    index = spread(0.0)
    for k in range(len(probabilities) - 1):
        chance -= probabilities[k]
        index += where(chance > 0, 1.0, 0.0)
    return index
