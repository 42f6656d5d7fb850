"""Some gaps' normal distribution, given each walker's component and the rest of their rows.

Arrays are shaped (walker, chosen gap), or (walker, row). With C a row's covariance, `factors` hold
the Cholesky factor of inv(C), row by row, with the reciprocals of its diagonal.
"""

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.gaussian.batches import Batch
from skbayes_latent.models.gaussian.rows import RELATIVE_PIVOT_FLOOR
from skbayes_latent.models.simd.compiler import inner, kernel
from skbayes_latent.models.simd.lane_math import maximum
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    LaneArray,
    Lanes,
    lane,
    lane_empty,
    spread,
    sqrt,
    view,
    with_lane,
    zeros,
)
from skbayes_latent.models.table.mixture import Mixture


class ChosenGaps:
    """Some `slots` of a batch's gaps, in ascending order."""

    def __init__(self, batch: Batch, slots: Integers) -> None:
        self.batch, self.slots = batch, slots
        self.rows, self.dimensions = (each[slots] for each in batch.gap_cells)
        counts = np.bincount(self.rows, minlength=len(batch))
        self.starts, self.n_factors = np.r_[0, counts.cumsum()], int(counts @ (counts + 1)) // 2

    def sums(self, values: Floats) -> Floats:
        """Add up each row's."""
        return _sums(self.starts, np.ascontiguousarray(values))


class Conditionals:
    def __init__(
        self, chosen: ChosenGaps, packs: Mixture, sides: Floats, latent: Floats, labels: Floats
    ) -> None:
        """`latent` holds all of the batch's gaps. See `conditioning.weigh_row` for `sides`."""
        self.starts, self.factors = chosen.starts, lane_empty(chosen.n_factors)
        precisions = packs.precisions[0].reshape(packs.means.shape[1], -1, WIDTH)
        pulls = _factorise(
            chosen.batch.rows, chosen.batch.slots, np.ascontiguousarray(latent), sides[0],
            labels.astype(np.intp), packs.means[0], precisions, self.starts, chosen.dimensions,
            self.factors,
        )  # fmt: skip
        self.means = latent.take(chosen.slots, axis=1) - self.times(pulls)

    def times(self, vectors: Floats) -> Floats:
        """Return C b."""
        return _solve(self.starts, self.factors, np.ascontiguousarray(vectors), True)

    def deviations(self, rng: np.random.Generator) -> Floats:
        """Draw from Normal(0, C)."""
        return _solve(self.starts, self.factors, rng.standard_normal(self.means.shape), False)


@inner
def _read(values: Floats, place: int) -> Lanes:
    result = spread(0.0)
    for walker in range(WIDTH):
        result = with_lane(result, values[walker, place], walker)
    return result


@inner
def _write(value: Lanes, values: Floats, place: int) -> None:
    for walker in range(WIDTH):
        values[walker, place] = lane(value, walker)


@inner
def _own(by_component: LaneArray, labels: Integers, row: int, place: int) -> Lanes:
    """Return an entry of the component that each walker has for a row."""
    result = by_component[0, place]
    if len(by_component) > 1:
        for walker in range(WIDTH):
            entry = lane(by_component[labels[walker, row], place], walker)
            result = with_lane(result, entry, walker)
    return result


@kernel
def _factorise(
    rows: Floats,
    first_slots: Integers,
    latent: Floats,
    all_sides: Floats,
    labels: Integers,
    all_means: Floats,
    all_precisions: Floats,
    starts: Integers,
    dimensions: Integers,
    all_factors: Floats,
) -> Floats:
    """Write the factors, and return the chosen entries of precision @ (row - mean)."""
    sides, means, precisions = view(all_sides), view(all_means), view(all_precisions)
    factors, pulls, size = view(all_factors), np.empty((WIDTH, len(dimensions))), rows.shape[1]
    residual, first_side, line = zeros((size,)), size - sides.shape[1], 0
    for n in range(len(rows)):
        first, count, slot, top = starts[n], starts[n + 1] - starts[n], first_slots[n], line
        if count == 0:
            continue
        for j in range(size - 1, -1, -1):
            value = spread(rows[n, j])
            if np.isnan(rows[n, j]):
                value, slot = _read(latent, slot), slot + 1
            if j >= first_side:
                value -= sides[n, j - first_side]
            residual[j] = value - _own(means, labels, n, j)
        for i in range(count):
            own, pull, above = dimensions[first + i] * size, spread(0.0), top
            for j in range(size):
                pull += _own(precisions, labels, n, own + j) * residual[j]
            _write(pull, pulls, first + i)
            for j in range(i + 1):
                whole = entry = _own(precisions, labels, n, own + dimensions[first + j])
                for k in range(j):
                    entry -= factors[line + k] * factors[above + k]
                if j < i:
                    factors[line + j], above = entry * factors[above + j], above + j + 1
                else:
                    factors[line + i] = 1 / sqrt(maximum(entry, whole * RELATIVE_PIVOT_FLOOR))
            line += i + 1
    return pulls


@kernel
def _solve(starts: Integers, all_factors: Floats, vectors: Floats, is_whole: bool) -> Floats:
    """Return inv(L') inv(L) b; or unless it `is_whole`, inv(L') b."""
    factors, result, top = view(all_factors), np.empty_like(vectors), 0
    own = zeros((np.max(starts[1:] - starts[:-1]),))
    for n in range(len(starts) - 1):
        first, count, line = starts[n], starts[n + 1] - starts[n], top
        for i in range(count):
            entry = _read(vectors, first + i)
            if is_whole:
                for j in range(i):
                    entry -= factors[line + j] * own[j]
                entry *= factors[line + i]
            own[i], line = entry, line + i + 1
        top = line
        for i in range(count - 1, -1, -1):
            line -= i + 1
            entry = own[i] * factors[line + i]
            for j in range(i):
                own[j] -= factors[line + j] * entry
            _write(entry, result, first + i)
    return result


@kernel
def _sums(starts: Integers, values: Floats) -> Floats:
    result = np.empty((WIDTH, len(starts) - 1))
    for n in range(len(starts) - 1):
        entry = spread(0.0)
        for place in range(starts[n], starts[n + 1]):
            entry += _read(values, place)
        _write(entry, result, n)
    return result
