"""What a column's observed values show of the values that it can take.

Every rule depends on the column's shape alone, never on its units or origin, except that a column
which is never negative stays so.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from skbayes_latent._typing import Booleans, Floats

FEW_VALUES = 12
"""A column that repeats at most this many values is a rating, and takes no others."""
REPEATS = 3
"""How often a value must be seen, or a rating's values on average, to count as repeated."""
PILE_SHARE = 0.02
"""A minimum or maximum that holds this share of a column is a pile, which no fill passes."""
ATOM_SHARE, MOST_ATOMS = 0.03, 3
"""Beside its piles, the commonest values of at least this share have a chance of their own."""
TOWARDS_ZERO = 0.1
"""A positive column's fills stop at this share of its least value, and so keep a logarithm."""
CENSORED_TOWARDS_ZERO = 1e-3
"""The same for a censored one. If it moves in steps, as counts do, it may reach zero."""
WILD_RANGES = 5
"""A value this many ranges beyond the rest is wild: a typo, unless its row bears it out."""


@dataclass(frozen=True)
class Shape:
    """A column's observed values, less any wild ones. A column with none is a constant zero."""

    distinct: Floats
    counts: Floats
    tame: tuple[float, float]
    is_category: bool
    is_censored: bool = False
    """Then its gaps lie beyond what was observed, and its ends are no piles."""

    @classmethod
    def of(cls, cells: Floats, is_category: bool) -> Shape:
        ordered = np.sort(cells[~np.isnan(cells)]).astype(float)
        if not len(ordered):
            ordered = np.zeros(1)
        tame = (-math.inf, math.inf) if is_category else _tame_range(ordered)
        ordered = ordered[(ordered >= tame[0]) & (ordered <= tame[1])]
        starts = np.flatnonzero(np.concatenate([[True], ordered[1:] > ordered[:-1]]))
        counts = np.diff(starts, append=len(ordered)).astype(float)
        return cls(ordered[starts], counts, tame, is_category)

    @cached_property
    def n_values(self) -> float:
        return float(self.counts.sum())

    @cached_property
    def standard(self) -> tuple[float, float]:
        """The mean and the standard deviation, of two or more distinct values."""
        span = self.distinct[-1] - self.distinct[0]
        placed = (self.distinct - self.distinct[0]) / span  # Raw squares could underflow.
        centre = self.counts @ placed / self.n_values
        variance = self.counts @ (placed - centre) ** 2 / (self.n_values - 1)
        return self.distinct[0] + span * centre, span * math.sqrt(variance)

    @cached_property
    def is_rating(self) -> bool:
        n_distinct = len(self.distinct)
        repeats = FEW_VALUES >= n_distinct <= self.n_values / REPEATS
        return self.is_category or (repeats and not self.is_censored)

    @property
    def may_be_count(self) -> bool:
        """Whether a rating runs from zero in steps of one, and thins out as a count does."""
        is_run = len(self.distinct) > 3 and self.distinct[0] == 0 and self.step == 1
        return self.is_rating and is_run and not (self.is_category or self.piles[1])

    @cached_property
    def piles(self) -> Booleans:
        """Whether the minimum is a pile, and whether the maximum is."""
        least = math.inf if self.is_censored else max(REPEATS, PILE_SHARE * self.n_values)
        return self.counts[[0, -1]] >= least

    @cached_property
    def step(self) -> float:
        """The step of which all differences are multiples, as for counts; or zero."""
        distinct, gaps = self.distinct, np.diff(self.distinct)
        if len(distinct) < 3:
            return float(gaps[0]) if self.is_rating else 0.0
        if np.all(distinct == np.round(distinct)) and abs(distinct).max() < 2**53:
            return float(np.gcd.reduce(gaps.astype(np.int64)))
        span = distinct[-1] - distinct[0]
        if span > 1e4 * gaps.min():
            return 0.0
        step = span / round(span / gaps.min())
        multiples = (distinct - distinct[0]) / step
        return step if abs(multiples - np.round(multiples)).max() < 1e-4 else 0.0

    @cached_property
    def support(self) -> Floats:
        """A rating's values, padded with its last; NaN where rounding to `step` does as well."""
        n_distinct, span = len(self.distinct), self.distinct[-1] - self.distinct[0]
        is_whole = self.step == round(self.step) and self.step * (n_distinct - 1) == span
        if is_whole or self.may_be_count or not self.is_rating or n_distinct > FEW_VALUES:
            return np.full(FEW_VALUES, math.nan)
        return np.pad(self.distinct, (0, FEW_VALUES - n_distinct), mode="edge")

    @cached_property
    def atoms(self) -> Floats:
        """The values that draws take exactly, about as often as the column does."""
        if self.is_rating and len(self.distinct) <= FEW_VALUES:
            return self.distinct[: -1 if self.may_be_count else None]
        is_atom = self.counts >= max(2 * REPEATS, ATOM_SHARE * self.n_values)
        if is_atom.any():
            is_atom &= self.counts >= REPEATS * np.median(self.counts)
            is_atom[np.argsort(self.counts)[:-MOST_ATOMS]] = False
        is_atom[[0, -1]] |= self.piles
        return self.distinct[is_atom]

    @property
    def limits(self) -> Floats:
        """What no fill may pass."""
        ends, limits = self.distinct[[0, -1]], np.array([-math.inf, math.inf])
        if ends[0] >= 0:
            censored_share = 0.0 if self.step else CENSORED_TOWARDS_ZERO
            limits[0] = ends[0] * (censored_share if self.is_censored else TOWARDS_ZERO)
        return np.where(
            self.piles | self.is_rating & np.array([True, not self.may_be_count]), ends, limits
        )


def _tame_range(ordered: Floats) -> tuple[float, float]:
    """The range leaves out the top and bottom 0.2% of the values, and at least one of each."""
    if len(ordered) < 10:
        return -math.inf, math.inf
    n_trimmed = math.ceil(len(ordered) / 500)
    low, high = ordered[n_trimmed], ordered[-1 - n_trimmed]
    reach = WILD_RANGES * (high - low) if high > low else math.inf
    return low - reach, high + reach
