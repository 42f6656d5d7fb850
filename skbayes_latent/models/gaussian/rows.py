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
from skbayes_latent.models.simd.compiler import helper, inner
from skbayes_latent.models.simd.lane_math import exp, log, maximum
from skbayes_latent.models.simd.lanes import LaneArray, Lanes, spread, sqrt, where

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


@helper
def _four_rows(matrix: LaneArray, index: Integers, factor: LaneArray, i: int) -> None:
    """Write the first i columns of rows i to i + 3 of a factor, reading the rows above once."""
    for j in range(i):
        a, b = matrix[index[i], index[j]], matrix[index[i + 1], index[j]]
        c, d = matrix[index[i + 2], index[j]], matrix[index[i + 3], index[j]]
        for k in range(j):
            above = factor[j, k]
            a, b = a - factor[i, k] * above, b - factor[i + 1, k] * above
            c, d = c - factor[i + 2, k] * above, d - factor[i + 3, k] * above
        factor[i, j], factor[i + 1, j] = a * factor[j, j], b * factor[j, j]
        factor[i + 2, j], factor[i + 3, j] = c * factor[j, j], d * factor[j, j]


@inner
def factorise(matrix: LaneArray, index: Integers, factor: LaneArray) -> None:
    """Write the lower Cholesky factor of `matrix[index][:, index]`."""
    for i in range(len(index)):
        done = i - i % 4 if i >= 8 and (i | 3) < len(index) else 0
        if 0 < done == i:
            _four_rows(matrix, index, factor, i)
        pivot = matrix[index[i], index[i]]
        floor = pivot * RELATIVE_PIVOT_FLOOR
        for j in range(i):
            if j >= done:
                entry = matrix[index[i], index[j]]
                for k in range(j):
                    entry -= factor[i, k] * factor[j, k]
                factor[i, j] = entry * factor[j, j]
            pivot -= factor[i, j] * factor[i, j]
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
def substitute(factor: LaneArray, i: int, entry: Lanes, vector: LaneArray) -> None:
    """Take one step of `solve_upper`: set entry i, and remove it from the equations before."""
    vector[i] = entry
    for j in range(i):
        vector[j] -= factor[i, j] * entry


@inner
def solve_upper(factor: LaneArray, size: int, vector: LaneArray) -> None:
    """Replace `vector` by inv(L') vector."""
    for i in range(size - 1, -1, -1):
        substitute(factor, i, vector[i] * factor[i, i], vector)


@inner
def whiten(
    row: Floats | LaneArray,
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
    """Return r' P[o, o] r / 2. The mixture spends most of its time here, so rows go in fours."""
    result, n_single = spread(0.0), len(seen) % 4
    for i in range(n_single):
        entry = 0.5 * precision[seen[i], seen[i]] * residual[i]
        for j in range(i):
            entry += precision[seen[i], seen[j]] * residual[j]
        result += entry * residual[i]
    for i in range(n_single, len(seen), 4):
        four, r = seen[i:], residual[i:]
        p, q, s, t = precision[four[0]], precision[four[1]], precision[four[2]], precision[four[3]]
        a = 0.5 * p[four[0]] * r[0]
        b = 0.5 * q[four[1]] * r[1] + q[four[0]] * r[0]
        c = 0.5 * s[four[2]] * r[2] + s[four[1]] * r[1] + s[four[0]] * r[0]
        d = 0.5 * t[four[3]] * r[3] + t[four[2]] * r[2] + t[four[1]] * r[1] + t[four[0]] * r[0]
        for j in range(i):
            a, b = a + p[seen[j]] * residual[j], b + q[seen[j]] * residual[j]
            c, d = c + s[seen[j]] * residual[j], d + t[seen[j]] * residual[j]
        result += a * r[0] + b * r[1] + c * r[2] + d * r[3]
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
