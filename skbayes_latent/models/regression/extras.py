"""The terms that a completion's model of y has beyond the user's.

A model that is too simple draws gaps that agree with it too well, and so moves the answer away from
the whole table's. So it also gets the columns that a formula leaves out, and those linear splines
and products of two columns that clearly improve its fit. All are shrunk: see `priors.Auto`.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.regression.designs import PlainDesign, gap_numbers, joined_fillers
from skbayes_latent.models.regression.formulas import FormulaDesign

MOST_AUXILIARY, MOST_FACTORS, MOST_ADDED = 100, 24, 20
ROWS_PER_TERM = 6
"""Splines and products are added while there are this many rows a term, the user's included."""
KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)
"""Quantiles of a column."""
LEAST_GAIN, ROW_GAIN = 2.0, 0.001
"""The first term must gain this log likelihood beyond the log of the number of candidates, and this
much a row. Chance seldom gives so much."""
LATER = 0.07
"""Once the model is known to be too simple, a term need gain only this share of that."""


class Extras(NamedTuple):
    """Each term is a product of two factors. The arrays are shaped (2, term).

    A factor is a column less its centre, clipped; or for levels, its indicator.
    """

    columns: Integers
    centres: Floats
    lows: Floats
    highs: Floats
    is_level: Booleans

    def take(self, terms: Integers | Booleans) -> Extras:
        return Extras._make(field[:, terms] for field in self)

    def join(self, other: Extras) -> Extras:
        return Extras._make(np.hstack(pair) for pair in zip(self, other, strict=True))

    def matrix(self, values: Floats) -> Floats:
        return self._factor(0, values[:, self.columns[0]]) * self._factor(
            1, values[:, self.columns[1]]
        )

    def _factor(self, side: int, cells: Floats) -> Floats:
        cells = cells - self.centres[side]
        if self.is_level[side].any():
            cells = np.where(self.is_level[side], cells == 0, cells)
        return np.minimum(
            np.maximum(cells, self.lows[side], out=cells), self.highs[side], out=cells
        )

    def filler(self, values: Floats, rows: Integers, terms: Integers) -> Callable[[Floats], Floats]:
        own = self.take(terms)
        seen, gaps = values[rows, own.columns], gap_numbers(values)[rows, own.columns]
        is_gap, seen = np.isnan(seen), np.nan_to_num(seen)

        def fill(fills: Floats) -> Floats:
            first, second = (
                own._factor(side, fills.take(gaps[side], axis=1) * is_gap[side] + seen[side])
                for side in (0, 1)
            )
            return first * second

        return fill


def _alone(columns: Integers, centres: Floats, is_level: Booleans, low: float = -np.inf) -> Extras:
    """Return terms of one factor: the second is clipped to one."""
    ones = np.ones(len(columns))
    return Extras(
        np.array([columns, columns], dtype=np.intp),
        np.array([centres, centres]),
        np.array([low * ones, ones]),
        np.array([np.inf * ones, ones]),
        np.array([is_level, ones < 0], dtype=bool),
    )


def main_effects(
    completed: Floats, categorical: Booleans, columns: Booleans, scores: Floats, most: int
) -> Extras:
    """Return the numbers and levels of these `columns` that correlate most with y's `scores`."""
    counts = np.where(categorical, completed.max(axis=0), 1) * columns
    plain = PlainDesign.of(np.minimum(counts, MOST_AUXILIARY).astype(int).tolist(), categorical)
    is_level = categorical[plain.columns]
    found = _alone(plain.columns, np.nan_to_num(plain.levels), is_level)
    strengths = np.linalg.norm(scores.T @ _unit(found.matrix(completed)), axis=0)
    best = np.argsort(-strengths)[:most]
    return found.take(np.sort(best[strengths[best] > 0]))


def _unit(terms: Floats) -> Floats:
    terms = (terms - terms[0]) / (np.ptp(terms, axis=0) + 1e-300)
    terms -= terms.mean(axis=0)
    return terms / (np.linalg.norm(terms, axis=0) + 1e-300)


def candidates(completed: Floats, factors: Extras) -> Extras:
    """Return the `factors`, each number's excess over its `KNOTS`, and all products of two.

    A product holds still beyond the outer knots, where a drawn gap could make it huge.
    """
    numbers = np.flatnonzero(~factors.is_level[0])
    knots = np.quantile(completed[:, factors.columns[0, numbers]], KNOTS, axis=0, method="nearest")
    columns = np.tile(factors.columns[0, numbers], len(KNOTS))
    splines = _alone(columns, knots.ravel(), np.zeros(len(columns), dtype=bool), low=0.0)
    cells, bounded = factors.matrix(completed), Extras._make(map(np.copy, factors))
    ends = np.quantile(cells[:, numbers], [0.02, 0.98], axis=0, method="nearest")
    bounded.centres[0, numbers] = middles = cells[:, numbers].clip(*ends).mean(axis=0)
    bounded.lows[0, numbers], bounded.highs[0, numbers] = ends - middles
    pairs = np.array(np.triu_indices(cells.shape[1], 1))
    return factors.join(splines).join(Extras._make(field[0, pairs] for field in bounded))


def best_terms(
    terms: Floats, matrix: Floats, scores: Floats, weights: Floats, n_rows: float
) -> Integers:
    """Return the `terms` that would add most to a fitted `matrix`, picked one at a time.

    Its rows have the `scores`, shaped (output, row), and the Fisher `weights`.
    """
    roots = np.sqrt(weights)[:, None]
    found: list[np.intp] = []
    basis, sizes, _ = np.linalg.svd(matrix * roots, full_matrices=False)
    basis, pulls = basis[:, sizes > 1e-9 * sizes.max(initial=0)], scores / (roots.T + 1e-12)
    terms = _unit(terms) * roots
    terms /= np.linalg.norm(terms, axis=0) + 1e-300
    terms -= basis @ (basis.T @ terms)
    least = LEAST_GAIN + np.log1p(terms.shape[1]) + 0.5 * (len(scores) - 1) + ROW_GAIN * n_rows
    for _ in range(min(MOST_ADDED, int(n_rows / ROWS_PER_TERM) - matrix.shape[1])):
        lengths = np.vecdot(terms.T, terms.T)
        gains = 0.5 * np.sum((pulls @ terms) ** 2, axis=0) / (lengths + 1e-6)
        if gains.max(initial=0) < least * (LATER if found else 1):
            break
        found.append(best := gains.argmax())
        direction = terms[:, best] / np.sqrt(lengths[best])
        terms -= np.outer(direction, direction @ terms)
    return np.array(found, dtype=np.intp)


class Extended(NamedTuple):
    """The user's terms, and then the extra ones."""

    own: PlainDesign | FormulaDesign
    extras: Extras

    def reads(self, missing: Booleans) -> Booleans:
        return np.hstack([self.own.reads(missing), missing[:, self.extras.columns].any(axis=1)])

    @property
    def families(self) -> Integers:
        return np.r_[self.own.families, np.full(self.extras.columns.shape[1], -1)]

    @property
    def plain(self) -> Integers:
        extras = self.extras
        is_plain = np.isinf(extras.lows[0]) & (extras.lows[1] == 1) & ~extras.is_level[0]
        return np.r_[self.own.plain, np.where(is_plain, extras.columns[0], -1)]

    def matrix(self, values: Floats) -> Floats:
        return np.hstack([each.matrix(values) for each in self])

    def filler(self, values: Floats, rows: Integers, terms: Integers) -> Callable[[Floats], Floats]:
        size = len(self.own.families)
        is_own = terms < size
        first = self.own.filler(values, rows[is_own], terms[is_own])
        second = self.extras.filler(values, rows[~is_own], terms[~is_own] - size)
        return joined_fillers(first, second, is_own)
