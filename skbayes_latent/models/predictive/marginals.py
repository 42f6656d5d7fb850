"""Means and quantiles of one cell's distribution: a mixture of normals, perhaps truncated.

The kernels take the mixtures as `Terms`, and `Cells` to say which of them are asked for.
"""

import math
from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.columns.curves import Curves
from skbayes_latent.models.gaussian.truncation import moments
from skbayes_latent.models.predictive.conditioning import Terms
from skbayes_latent.models.simd.compiler import helper, kernel
from skbayes_latent.models.simd.lane_math import clip, maximum, normal_curve, total
from skbayes_latent.models.simd.lanes import LaneArray, spread, view, where, zeros

REACH = 20.0
"""A normal farther than this outside its bounds is moved up to here, lest its mass underflow."""


class Cells(NamedTuple):
    slots: Integers
    """(cell): its gap in `Terms`"""
    rows: Integers
    columns: Integers
    """(cell): its numeric column"""
    bounds: Floats
    """(cell, 2): where its distribution is truncated"""


@kernel
def means(terms: Terms, cells: Cells, curves: Curves, clips: Floats, all_radii: Floats) -> Floats:
    """Return each cell's mean along its column's curve, clipped to `clips` shaped (cell, 2).

    `all_radii` holds rules of three nodes: see `RADII`. Few terms take several rules each.
    """
    weights, centres, deviations = view(terms.weights), view(terms.centres), view(terms.deviations)
    radii, result = view(all_radii), np.empty(len(cells.slots))
    n_rules = max(1, len(radii) // weights.shape[1])
    # A curve is its first segment's line, plus bend * max(x - knot, 0) at each later knot.
    bends, side_weights = np.zeros(len(curves.inputs)), zeros((len(radii),))
    for column in range(len(curves.starts) - 1):
        before = 0.0
        for j in range(curves.starts[column], curves.starts[column + 1] - 1):
            rise = curves.outputs[j + 1] - curves.outputs[j]
            slope = rise / (curves.inputs[j + 1] - curves.inputs[j])
            bends[j], before = slope - before, slope
    for rule in range(len(radii)):
        side_weights[rule] = 0.5 / (radii[rule] * radii[rule])
    for cell in range(len(result)):
        slot, row = cells.slots[cell], cells.rows[cell]
        low, high = cells.bounds[cell, 0], cells.bounds[cell, 1]
        first, last = curves.starts[cells.columns[cell]], curves.starts[cells.columns[cell] + 1] - 1
        floor, ceiling = clips[cell, 0], clips[cell, 1]
        weighted, mass = spread(0.0), spread(0.0)
        for term in range(terms.counts[row]):
            weight, centre, deviation = (
                weights[row, term],
                centres[slot, term],
                deviations[slot, term],
            )
            if math.isfinite(low) or math.isfinite(high):
                inside, centre, deviation = moments(centre, deviation, spread(low), spread(high))
                weight *= inside
            for turn in range(n_rules):
                rule = (terms.sources[row, term] * n_rules + turn) % len(radii)
                reach = radii[rule] * deviation
                middle = curves.outputs[first] + bends[first] * (centre - curves.inputs[first])
                left, right = middle - bends[first] * reach, middle + bends[first] * reach
                for j in range(first + 1, last):
                    past = centre - curves.inputs[j]
                    left += bends[j] * maximum(past - reach, 0.0)
                    middle += bends[j] * maximum(past, 0.0)
                    right += bends[j] * maximum(past + reach, 0.0)
                middle = clip(middle, floor, ceiling)
                sides = clip(left, floor, ceiling) + clip(right, floor, ceiling)
                weighted += weight * (middle + side_weights[rule] * (sides - 2 * middle))
                mass += weight
        result[cell] = total(weighted) / total(mass)
    return result


@helper
def _gather(terms: Terms, cells: Cells, cell: int, own: LaneArray) -> int:
    """Copy a cell's terms to `own`, and count them.

    Each is (weight, centre, 1 / deviation, mass before the lower bound). One that lies below that
    bound is mirrored, by the signs of its weight and deviation, so that its masses keep digits.
    """
    weights, centres, deviations = view(terms.weights), view(terms.centres), view(terms.deviations)
    slot, row = cells.slots[cell], cells.rows[cell]
    low, high = spread(cells.bounds[cell, 0]), spread(cells.bounds[cell, 1])
    for term in range(terms.counts[row]):
        reach = REACH * deviations[slot, term]
        centre = clip(centres[slot, term], low - reach, high + reach)
        sign = where(centre < low, -1.0, 1.0)
        own[term, 0], own[term, 1] = sign * weights[row, term], centre
        own[term, 2], own[term, 3] = sign / deviations[slot, term], spread(0.0)
        if math.isfinite(cells.bounds[cell, 0]):
            own[term, 3] = normal_curve((low - centre) * own[term, 2])[0]
    return terms.counts[row]


@helper
def _curve(own: LaneArray, n_terms: int, point: float) -> tuple[float, float]:
    """Return the mass of gathered terms from the lower bound to `point`, and their density."""
    mass, height = spread(0.0), spread(0.0)
    for term in range(n_terms):
        below, density = normal_curve((point - own[term, 1]) * own[term, 2])
        mass += own[term, 0] * (below - own[term, 3])
        height += own[term, 0] * density * own[term, 2]
    return total(mass), total(height)


@kernel
def masses_below(terms: Terms, cells: Cells, points: Floats) -> Floats:
    """Return each cell's mass below each of the points, shaped (cell, point)."""
    result, own = np.empty((len(cells.slots), len(points))), zeros((terms.weights.shape[1], 4))
    for cell in range(len(result)):
        n_terms = _gather(terms, cells, cell, own)
        for index in range(len(points)):
            result[cell, index] = _curve(own, n_terms, points[index])[0]
    return result


@kernel
def quantiles(terms: Terms, cells: Cells, probabilities: Floats, scores: Floats) -> Floats:
    """Return quantiles shaped (probability, cell), by Newton steps kept inside a bracket.

    `scores`, the probabilities' normal scores, give the start.
    """
    result = np.empty((len(probabilities), len(cells.slots)))
    own = zeros((terms.weights.shape[1], 4))
    for cell in range(len(cells.slots)):
        low, high = cells.bounds[cell, 0], cells.bounds[cell, 1]
        n_terms = _gather(terms, cells, cell, own)
        mass, first, second = spread(0.0), spread(0.0), spread(0.0)
        for term in range(n_terms):
            mass, first = mass + abs(own[term, 0]), first + abs(own[term, 0]) * own[term, 1]
        mean = total(first) / total(mass)
        for term in range(n_terms):
            offset, deviation = own[term, 1] - mean, 1 / own[term, 2]
            second += abs(own[term, 0]) * (offset * offset + deviation * deviation)
        width = math.sqrt(total(second) / total(mass))
        is_bounded = math.isfinite(low) or math.isfinite(high)
        within = _curve(own, n_terms, min(high, 1e150))[0] if is_bounded else total(mass)
        for index in range(len(probabilities)):
            below, above = max(low, mean - 1e4 * width), min(high, mean + 1e4 * width)
            point, wanted = (
                min(max(mean + scores[index] * width, below), above),
                probabilities[index],
            )
            for _ in range(100):
                reached, height = _curve(own, n_terms, point)
                excess = reached - wanted * within
                below, above = (below, point) if excess > 0 else (point, above)
                step = max(min(excess / height, 2 * width), -2 * width)
                if abs(excess) < 1e-3 * within * min(wanted, 1 - wanted):
                    point = min(max(point - step, below), above)
                    break
                point = point - step if below < point - step < above else (below + above) / 2
            result[index, cell] = point
    return result
