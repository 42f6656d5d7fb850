"""Some gaps' normal distribution, given each walker's component and the rest of their rows.

With C a row's covariance, let L L' = inv(C). Its gaps are their means + inv(L') u, where the
`scores` u are standard normal. `factors` hold L row by row, with the reciprocals of its diagonal.
"""

from typing import NamedTuple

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
    lane_empty,
    side_by_side,
    spread,
    sqrt,
    view,
    where,
    with_lane,
    zeros,
)
from skbayes_latent.models.table.mixture import Mixture


class Conditionals(NamedTuple):
    starts: Integers
    """(row + 1): where its chosen gaps begin"""
    tops: Integers
    """(row + 1): where its factor does"""
    factors: Floats
    scores: Floats
    """(chosen gap, walker)"""
    most_gaps: int


class ChosenGaps:
    """Some `slots` of a batch's gaps, in ascending order."""

    def __init__(self, batch: Batch, slots: Integers) -> None:
        self.batch, self.slots = batch, slots
        self.rows, self.dimensions = (each[slots] for each in batch.gap_cells)
        counts = np.bincount(self.rows, minlength=len(batch))
        self.starts, self.tops = (
            np.r_[0, each.cumsum()] for each in (counts, counts * (counts + 1) // 2)
        )
        self.most_gaps = int(counts.max(initial=0))

    def given(self, packs: Mixture, sides: Floats, latent: Floats, labels: Floats) -> Conditionals:
        """`latent` holds all of the batch's gaps. See `conditioning.weigh_row` for `sides`."""
        room = lane_empty(self.tops[-1]), lane_empty(len(self.slots))
        own = Conditionals(self.starts, self.tops, *room, self.most_gaps)
        precisions = packs.precisions[0].reshape(packs.means.shape[1], -1, WIDTH)
        _condition(
            self.batch.rows, self.batch.slots, side_by_side(latent), sides[0], side_by_side(labels),
            packs.means[0], precisions, self.dimensions, own,
        )  # fmt: skip
        return own


@inner
def forward(factor: LaneArray, vector: LaneArray) -> Lanes:
    """Replace a row's `vector` by inv(L) vector, and return its squared length."""
    line, length = np.uintp(0), spread(0.0)
    for i in range(np.uintp(len(vector))):
        entry = vector[i]
        for j in range(i):
            entry -= factor[line + j] * vector[j]
        vector[i] = entry = entry * factor[line + i]
        line, length = line + i + np.uintp(1), length + entry * entry
    return length


@inner
def backward(factor: LaneArray, vector: LaneArray) -> None:
    """Replace a row's `vector` by inv(L') vector."""
    for i in range(len(vector) - 1, -1, -1):
        line = np.uintp(i * (i + 1) // 2)
        vector[i] = entry = vector[i] * factor[line + np.uintp(i)]
        for j in range(np.uintp(i)):
            vector[j] -= factor[line + j] * entry


@inner
def _own(by_component: Floats, whole: LaneArray, labels: Integers, place: int) -> Lanes:
    """Return an entry of each walker's own component. `whole` views them all in lanes."""
    if len(whole) == 1:
        return whole[0, np.uintp(place)]
    result = spread(0.0)
    for walker in range(WIDTH):
        result = with_lane(result, by_component[labels[walker], np.uintp(place), walker], walker)
    return result


@kernel
def _condition(
    rows: Floats,
    first_slots: Integers,
    all_latent: Floats,
    all_sides: Floats,
    all_labels: Floats,
    means: Floats,
    precisions: Floats,
    dimensions: Integers,
    result: Conditionals,
) -> None:
    sides, latent, size = view(all_sides), view(all_latent), rows.shape[1]
    every_mean, every_precision = view(means), view(precisions)
    factors, scores = view(result.factors), view(result.scores)
    residual, first_side = zeros((size,)), size - sides.shape[1]
    labels = np.zeros(WIDTH, dtype=np.uintp)
    for n in range(len(rows)):
        first, slot = result.starts[n], first_slots[n]
        count, line = result.starts[n + 1] - first, result.tops[n]
        if count == 0:
            continue
        for walker in range(WIDTH):
            labels[walker] = all_labels[n, walker]
        for j in range(size - 1, -1, -1):
            seen = spread(rows[n, j])
            value = where(seen == seen, seen, latent[min(slot, len(latent) - 1)])
            if j >= first_side:
                value -= sides[n, j - first_side]
            residual[j], slot = (
                value - _own(means, every_mean, labels, j),
                slot + np.isnan(rows[n, j]),
            )
        for i in range(count):
            own, pull, above = dimensions[first + i] * size, spread(0.0), result.tops[n]
            for j in range(size):
                pull += _own(precisions, every_precision, labels, own + j) * residual[j]
            for j in range(i + 1):
                whole = _own(precisions, every_precision, labels, own + dimensions[first + j])
                entry = whole
                for k in range(j):
                    entry -= factors[line + k] * factors[above + k]
                if j < i:
                    factors[line + j], above = entry * factors[above + j], above + j + 1
                    pull -= factors[line + j] * scores[first + j]
                else:
                    factors[line + i] = 1 / sqrt(maximum(entry, whole * RELATIVE_PIVOT_FLOOR))
            scores[first + i], line = pull * factors[line + i], line + i + 1
