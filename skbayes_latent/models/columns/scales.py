"""Monotone maps between numeric columns and the scale on which they are modelled.

A column is standardised and then bent, at a few knots, part of the way towards its normal scores.
Beyond the observed range the map has slope one, so linear relations extrapolate. Every rule here
depends on a column's shape alone, never on its units or origin.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from skbayes_latent._typing import Booleans, Floats

N_KNOTS = 10
NORMAL_SHARE = 2 / 3
"""How far a column is bent from its z-scores towards its normal scores."""
FEW_VALUES = 12
"""A column that repeats at most this many values is a rating, and takes no others."""
FARTHEST = 1e100
"""Standardised values are cut here, so that their squares stay finite."""

ColumnScale = tuple[object, ...]
"""One column's entry in each field of `Scales`."""


class Scales(NamedTuple):
    """One entry a numeric column. A map is x + shift + sum(bend * max(x - knot, 0))."""

    origins: Floats
    units: Floats
    shifts: Floats
    knots: Floats
    """(column, 2, knot): of the map to the model's scale, and of the map back"""
    bends: Floats
    """(column, 2, knot)"""
    limits: Floats
    """(column, 2): in the column's units; fills are clipped to them"""
    bounds: Floats
    """(column, 2): on the model's scale; distributions are truncated to them"""
    lattices: Floats
    """(column, 2): a value and the step between values, or a step of zero"""
    supports: Floats
    """(column, FEW_VALUES): a rating's values, padded with its last; or NaN"""

    def forward(self, values: Floats) -> Floats:
        """Map rows of the numeric columns to the model's scale."""
        with np.errstate(over="ignore"):
            standard = np.clip((values - self.origins) / self.units, -FARTHEST, FARTHEST)
        return _bend(standard, self.shifts, self.knots[:, 0], self.bends[:, 0])

    def capped(self, values: Floats) -> Floats:
        """Cap rows at the fitted range, in bent columns that have a limit: skewed ones and counts.

        Far out in such a column lies a typo or a heavy tail, which no straight line reaches.
        """
        knots = self.knots[:, 0]
        ends = self.origins + self.units * np.array([knots.min(axis=1), knots.max(axis=1)])
        is_capped = self.bends[:, 0].any(axis=1) & np.isfinite(self.limits).any(axis=1)
        return np.where(is_capped, np.clip(values, *ends), values)

    def log_slope(self, values: Floats) -> Floats:
        """Return the log derivative of `forward`, averaging the two sides of a knot."""
        standard = (values - self.origins) / self.units
        slope = np.ones_like(standard)
        for knot, bend in zip(self.knots[:, 0].T, self.bends[:, 0].T, strict=True):
            slope += bend * np.heaviside(standard - knot, 0.5)
        return np.log(slope) - np.log(self.units)

    def backward(self, latent: Floats, column: int, *, interval: bool = False) -> Floats:
        """Map one column back, to values that it can take.

        The two ends of an `interval` of several steps are rounded inwards. Rounding them to the
        nearest would widen it by a step, and it would cover too often.
        """
        standard = _bend(latent, -self.shifts[column], self.knots[column, 1], self.bends[column, 1])
        values = np.clip(self.origins[column] + self.units[column] * standard, *self.limits[column])
        anchor, step = self.lattices[column]
        support = self.supports[column]
        if not np.isnan(support[0]):
            return support[np.searchsorted((support[1:] + support[:-1]) / 2, values)]
        if not step:
            return values
        steps = (values - anchor) / step
        if interval:
            steps += np.array([[0.499], [-0.499]]) * (steps[1] - steps[0] > 3)
        return np.clip(anchor + step * np.round(steps), *self.limits[column])

    def straightened(self, columns: Booleans) -> "Scales":
        """Return these scales with the given columns only standardised."""
        bends = np.where(columns[:, None, None], 0.0, self.bends)
        return self._replace(shifts=np.where(columns, 0.0, self.shifts), bends=bends)


def _bend(values: Floats, shift: Floats, knots: Floats, bends: Floats) -> Floats:
    result = values + shift
    for knot, bend in zip(knots.T, bends.T, strict=True):
        if bend.any():
            result += bend * np.maximum(values - knot, 0)
    return result


def tame_range(ordered: Floats) -> tuple[float, float]:
    """Return the range outside which one of a column's sorted values is a wild outlier."""
    if len(ordered) < 10:
        return -math.inf, math.inf
    n_trimmed = math.ceil(len(ordered) / 500)
    low, high = ordered[n_trimmed], ordered[-1 - n_trimmed]
    reach = 5 * (high - low) if high > low else math.inf
    return low - reach, high + reach


def join_scales(columns: list[ColumnScale]) -> Scales:
    shapes = [(), (), (), (2, N_KNOTS), (2, N_KNOTS), (2,), (2,), (2,), (FEW_VALUES,)]
    return Scales(
        *(
            np.array([column[field] for column in columns], dtype=float).reshape(-1, *shape)
            for field, shape in enumerate(shapes)
        )
    )


def column_scale(distinct: Floats, counts: Floats, *, bend: bool) -> ColumnScale:
    """Describe a column from its sorted distinct values, two or more, and their counts."""
    n_values, span = counts.sum(), distinct[-1] - distinct[0]
    shares = counts / n_values
    placed = (distinct - distinct[0]) / span  # Squares of the raw values could underflow.
    centre = shares @ placed
    origin = distinct[0] + span * centre
    unit = span * math.sqrt(counts @ (placed - centre) ** 2 / (n_values - 1))
    standard = (distinct - origin) / unit

    shift, knots, bends = 0.0, np.zeros((2, N_KNOTS)), np.zeros((2, N_KNOTS))
    if bend and len(distinct) > 2:
        shift, knots, bends = _towards_normal(standard, counts)
    step = _lattice_step(distinct)
    repeats = n_values >= 3 * len(distinct)
    is_rating = repeats and len(distinct) <= FEW_VALUES
    is_count = repeats and step > 0 and len(distinct) <= 30
    skew = shares @ (standard * standard * standard)
    skewed = abs(skew) > max(0.5, min(2 * math.sqrt(6 / n_values), 1.0))
    piled = counts[[0, -1]] >= max(3, 0.02 * n_values)
    limited = piled | is_rating | [is_count or (skewed and skew > 0), skewed and skew < 0]
    limits = np.where(limited, distinct[[0, -1]], [-math.inf, math.inf])
    support = np.full(FEW_VALUES, distinct[-1] if is_rating else math.nan)
    if is_rating:
        support[: len(distinct)] = distinct
    bounds = (-math.inf, math.inf)
    return origin, unit, shift, knots, bends, limits, bounds, (distinct[0], step), support


def _towards_normal(standard: Floats, counts: Floats) -> tuple[float, Floats, Floats]:
    """Return the shift, knots and bends that blend the z-score with the normal score."""
    shares = counts / counts.sum()

    def standardised(values: Floats) -> tuple[float, float]:
        mean = shares @ values
        return mean, math.sqrt(shares @ (values - mean) ** 2)

    scores = ndtri(np.cumsum(shares) - shares / 2)
    mean, deviation = standardised(scores)
    scores = (scores - mean) / deviation
    # A normal sample strays this far (about 2) by chance, and bending it would only add noise.
    weight = NORMAL_SHARE * max(0.0, 1 - 3 / max(counts @ (standard - scores) ** 2, 1e-9))
    knots, bends = np.zeros((2, N_KNOTS)), np.zeros((2, N_KNOTS))
    if weight == 0:
        return 0.0, knots, bends

    along = standard + scores
    chosen = np.arange(len(along))
    if len(along) > N_KNOTS:
        inner = np.searchsorted(along, np.linspace(along[0], along[-1], N_KNOTS)[1:-1])
        chosen = np.unique([0, *inner, len(along) - 1])
    # Values a rounding error apart would make a slope infinite.
    chosen = chosen[np.diff(standard[chosen], prepend=-np.inf) > 1e-6]
    before = standard[chosen]
    after = (1 - weight) * before + weight * scores[chosen]
    mean, deviation = standardised(np.interp(standard, before, after))
    after = (after - mean) / deviation
    slopes = np.concatenate([[1.0], np.diff(after) / np.diff(before), [1.0]])
    knots[:, : len(chosen)] = before, after
    bends[:, : len(chosen)] = np.diff(slopes), np.diff(1 / slopes)
    return after[0] - before[0], knots, bends


def _lattice_step(distinct: Floats) -> float:
    """Return the step of which all differences are multiples, as for counts; or zero."""
    if len(distinct) < 3:
        return 0.0
    gaps = np.diff(distinct)
    if np.all(distinct == np.round(distinct)) and abs(distinct).max() < 2**53:
        return float(np.gcd.reduce(gaps.astype(np.int64)))
    span = distinct[-1] - distinct[0]
    if span > 1e4 * gaps.min():
        return 0.0
    step = span / round(span / gaps.min())
    multiples = (distinct - distinct[0]) / step
    return step if abs(multiples - np.round(multiples)).max() < 1e-4 else 0.0


def with_bounds(scales: Scales, bounds: Floats, piles: Booleans) -> Scales:
    """Add the caller's bounds, shaped (column, 2). `piles` marks limits that many values sit on."""
    anchor, step = scales.lattices[:, :1], scales.lattices[:, 1:]
    inward = np.array([1.0, -1.0])
    steps = (bounds - anchor) / np.where(step > 0, step, 1.0)
    snapped = anchor + np.where(step > 0, step, 1.0) * inward * np.ceil(inward * steps - 1e-9)
    edges = np.where((step > 0) & (snapped[:, :1] <= snapped[:, 1:]), snapped, bounds)
    limits = np.clip(scales.limits, edges[:, :1], edges[:, 1:])
    # Truncating at a pile would remove it, and a lattice value owns half a step on each side.
    truncates = np.isfinite(bounds) & ~(piles & (limits == scales.limits))
    latent = scales.forward(np.where(truncates, limits - inward * step / 2, 0.0).T).T
    return scales._replace(limits=limits, bounds=np.where(truncates, latent, scales.bounds))
