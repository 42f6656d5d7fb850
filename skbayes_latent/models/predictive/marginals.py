"""Means and quantiles of one cell's distribution: a mixture of normals, perhaps truncated.

The kernels take `weights` shaped (row, term), and `centres` and `deviations` shaped (cell, term).
`owners` gives each cell's row.
"""

import math

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.simd.compiler import helper, inner, kernel
from skbayes_latent.models.simd.lane_math import maximum, normal_curve, total
from skbayes_latent.models.simd.lanes import Lanes, spread, sqrt, view, where, zeros

REACH = 5.0
"""A normal farther than this outside its bounds is moved up to here, lest its mass underflow."""
NEGLIGIBLE = 1e-7


@inner
def _clip(value: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return where(value < low, low, where(value > high, high, value))


@inner
def _within_reach(centre: Lanes, deviation: Lanes, low: float, high: float) -> Lanes:
    return _clip(centre, low - REACH * deviation, high + REACH * deviation)


@helper
def _standard_bounds(
    centre: Lanes, deviation: Lanes, low: float, high: float
) -> tuple[Lanes, Lanes]:
    far = spread(20.0)
    return maximum((low - centre) / deviation, 0 - far), _clip(
        (high - centre) / deviation, 0 - far, far
    )


@helper
def truncated_normal(
    centre: Lanes, deviation: Lanes, low: float, high: float, chance: Lanes
) -> Lanes:
    """Return a quantile of a truncated normal, by bisection."""
    centre = _within_reach(centre, deviation, low, high)
    below, above = _standard_bounds(centre, deviation, low, high)
    target = (1 - chance) * normal_curve(below)[0] + chance * normal_curve(above)[0]
    for _ in range(40):
        middle = 0.5 * (below + above)
        short = normal_curve(middle)[0] < target
        below, above = where(short, middle, below), where(short, above, middle)
    return centre + deviation * 0.5 * (below + above)


@helper
def _truncate(
    centre: Lanes, deviation: Lanes, low: float, high: float
) -> tuple[Lanes, Lanes, Lanes]:
    """Return the mass, the mean and the standard deviation of a normal within bounds."""
    centre = _within_reach(centre, deviation, low, high)
    a, b = _standard_bounds(centre, deviation, low, high)
    (mass_a, height_a), (mass_b, height_b) = normal_curve(a), normal_curve(b)
    mass = maximum(mass_b - mass_a, 1e-300)
    mean = _clip((height_a - height_b) / mass, a, b)
    variance = 1 + (a * height_a - b * height_b) / mass - mean * mean
    variance = _clip(variance, spread(0.0), 0.25 * (b - a) * (b - a))
    return mass, centre + deviation * mean, deviation * sqrt(variance)


@kernel
def means(
    row_weights: Floats,
    cell_centres: Floats,
    cell_deviations: Floats,
    owners: Integers,
    columns: Integers,
    knots: Floats,
    bends: Floats,
    bounds: Floats,
    clips: Floats,
) -> Floats:
    """Return each cell's mean of clip(x + sum(bend * max(x - knot, 0))), by Gauss-Hermite nodes.

    The last four arguments hold one entry a column. A cell whose column is negative is skipped.
    """
    weights, centres, deviations = view(row_weights), view(cell_centres), view(cell_deviations)
    result = np.empty(len(owners))
    for cell in range(len(owners)):
        column = columns[cell]
        if column < 0:
            continue
        low, high = bounds[column, 0], bounds[column, 1]
        floor, ceiling = spread(clips[column, 0]), spread(clips[column, 1])
        weighted, mass = spread(0.0), spread(0.0)
        for term in range(weights.shape[1]):
            weight = weights[owners[cell], term]
            centre, deviation = centres[cell, term], deviations[cell, term]
            if math.isfinite(low) or math.isfinite(high):
                inside, centre, deviation = _truncate(centre, deviation, low, high)
                weight *= inside
            left, right = centre - math.sqrt(3) * deviation, centre + math.sqrt(3) * deviation
            at_left, at_centre, at_right = left, centre, right
            for j in range(knots.shape[1]):
                knot, bend = knots[column, j], bends[column, j]
                if bend != 0:
                    at_left += bend * maximum(left - knot, 0.0)
                    at_centre += bend * maximum(centre - knot, 0.0)
                    at_right += bend * maximum(right - knot, 0.0)
            sides = _clip(at_left, floor, ceiling) + _clip(at_right, floor, ceiling)
            weighted += weight * (4 * _clip(at_centre, floor, ceiling) + sides)
            mass += 6 * weight
        result[cell] = total(weighted) / total(mass)
    return result


@helper
def _curve(terms: Lanes, n_terms: int, point: float) -> tuple[float, float]:
    """Return the distribution function and density of (weight, centre, 1 / deviation) terms."""
    mass, height = spread(0.0), spread(0.0)
    for term in range(n_terms):
        below, density = normal_curve((point - terms[term, 1]) * terms[term, 2])
        mass += terms[term, 0] * below
        height += terms[term, 0] * density * terms[term, 2]
    return total(mass), total(height)


@kernel
def quantiles(
    row_weights: Floats,
    cell_centres: Floats,
    cell_deviations: Floats,
    owners: Integers,
    bounds: Floats,
    probabilities: Floats,
    scores: Floats,
) -> Floats:
    """Return quantiles shaped (probability, cell), by Newton steps kept inside a bracket.

    `bounds` holds one pair a cell. `scores`, the probabilities' normal scores, give the start.
    """
    weights, centres, deviations = view(row_weights), view(cell_centres), view(cell_deviations)
    result, terms = np.empty((len(probabilities), len(owners))), zeros((weights.shape[1], 3))
    for cell in range(len(owners)):
        low, high = bounds[cell, 0], bounds[cell, 1]
        n_terms, mass, first, second = 0, spread(0.0), spread(0.0), spread(0.0)
        for term in range(weights.shape[1]):
            weight, deviation = weights[owners[cell], term], deviations[cell, term]
            if total(weight) > NEGLIGIBLE:
                centre = _within_reach(centres[cell, term], deviation, low, high)
                terms[n_terms, 0], terms[n_terms, 1] = weight, centre
                terms[n_terms, 2] = 1 / deviation
                n_terms, mass, first = n_terms + 1, mass + weight, first + weight * centre
        mean = total(first) / total(mass)
        for term in range(n_terms):
            offset, deviation = terms[term, 1] - mean, 1 / terms[term, 2]
            second += terms[term, 0] * (offset * offset + deviation * deviation)
        width = math.sqrt(total(second) / total(mass))
        under = _curve(terms, n_terms, low)[0] if math.isfinite(low) else 0.0
        within = (_curve(terms, n_terms, high)[0] if math.isfinite(high) else total(mass)) - under
        for index in range(len(probabilities)):
            below, above = max(low, mean - 1e4 * width), min(high, mean + 1e4 * width)
            point = min(max(mean + scores[index] * width, below), above)
            for _ in range(100):
                reached, height = _curve(terms, n_terms, point)
                excess = reached - under - probabilities[index] * within
                below, above = (below, point) if excess > 0 else (point, above)
                step = max(min(excess / height, 2 * width), -2 * width)
                if abs(excess) < 1e-3 * within * min(
                    probabilities[index], 1 - probabilities[index]
                ):
                    point = min(max(point - step, below), above)
                    break
                point = point - step if below < point - step < above else (below + above) / 2
            result[index, cell] = point
    return result
