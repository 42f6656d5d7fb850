"""A standardised model matrix whose cells differ between walkers wherever they read a gap."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.gaussian.effects import Clustering
from skbayes_latent.models.predictive.blocks import gap_numbers
from skbayes_latent.models.regression.designs import Design, SimpleTerms
from skbayes_latent.models.regression.formulas import FormulaFiller
from skbayes_latent.models.simd.compiler import inner, kernel
from skbayes_latent.models.simd.lane_math import clip
from skbayes_latent.models.simd.lanes import (
    WIDTH,
    Lanes,
    lane_zeros,
    side_by_side,
    spread,
    view,
    where,
)

FARTHEST = 3.0
"""In ranges of a term's middle nine tenths."""


class Standard(NamedTuple):
    """Each column of the matrix is (a term - origin) / unit. An intercept comes before them."""

    terms: Integers
    """Those with a coefficient to learn: not empty, nor constant beside an intercept."""
    origins: Floats
    units: Floats
    intercept: bool

    @classmethod
    def robust(cls, matrix: Floats, intercept: bool) -> Standard:
        """Like `of`, but a gross outlier counts as if it lay only `FARTHEST` ranges out."""
        low, high = np.quantile(matrix, [0.05, 0.95], axis=0, method="nearest")
        reach = np.where(high > low, FARTHEST * (high - low), np.inf)
        return cls.of(np.clip(matrix, low - reach, high + reach), intercept)

    @classmethod
    def of(cls, matrix: Floats, intercept: bool) -> Standard:
        spans = np.ptp(matrix, axis=0) if intercept else np.abs(matrix).max(axis=0)
        terms = np.flatnonzero(spans > 0)
        # Raw squares could underflow.
        placed = (matrix[:, terms] - matrix[0, terms]) / spans[terms]
        origins = matrix[0, terms] + spans[terms] * placed.mean(axis=0)
        units = spans[terms] * placed.std(axis=0)
        if intercept:
            return cls(terms, origins, units, True)
        return cls(terms, np.zeros_like(origins), np.hypot(origins, units), False)

    def apply(self, matrix: Floats) -> Floats:
        result = np.ones((len(matrix), self.intercept + len(self.terms)))
        np.subtract(matrix[:, self.terms], self.origins, out=result[:, int(self.intercept) :])
        result[:, int(self.intercept) :] /= self.units
        return result


class Cells(NamedTuple):
    """Those that vary, row by row."""

    rows: Integers
    columns: Integers


class ModelMatrix:
    """Methods take `entries`, shaped (walker, varying cell), beside what they multiply.

    The walkers come in eights, and are quickest in Fortran order, as results are.
    """

    def __init__(self, design: Design, standard: Standard, values: Floats) -> None:
        self.design, self.standard, first = design, standard, int(standard.intercept)
        self.values, missing = np.array(values, dtype=float, order="C"), np.isnan(values)
        rows, own = np.nonzero(design.reads(missing)[:, standard.terms])
        self.cells = Cells(rows.copy(), own + first)
        self.fixed = np.ascontiguousarray(standard.apply(design.matrix(values)))
        """Zero in the varying cells."""
        self.fixed[self.cells] = 0.0
        self.origins, self.units = standard.origins[own], standard.units[own]
        self._numbers, self._terms = gap_numbers(missing), own.copy()
        self._simple = design.simple.take(standard.terms)
        self._computed = np.flatnonzero(self._simple.columns[0, own] < 0)
        self.formula: Any = getattr(design, "own", design)
        if len(computed := self._computed):
            terms = standard.terms[own[computed]]
            self._filler = FormulaFiller(self.formula, values, rows[computed], terms)

    @cached_property
    def is_linear(self) -> Booleans:
        """(table column): whether it is in no term, or in one that is the column as it stands"""
        (columns, *_), is_plain = self._simple, self._simple.is_plain
        counts = np.bincount(columns[0, is_plain], minlength=self.values.shape[1])
        counts[columns[:, ~is_plain & (columns[0] >= 0)]] += 2
        if len(computed := self.standard.terms[columns[0] < 0]):
            counts += 2 * self.formula.uses[:, computed].any(axis=1)
        return counts <= 1

    def plain_columns(self, places: Integers) -> Integers:
        """Return the table's columns that are, as they stand, at these places of the matrix."""
        own = self._simple.take(places - self.standard.intercept)
        return own.columns[0, own.is_plain]

    def plain_cells(self, rows: Integers, columns: Integers) -> Integers:
        """Return the varying cell of each of these gaps of linear columns; -1 if it has none."""
        terms, width = np.full(self.values.shape[1], -1), self.fixed.shape[1]
        plain = np.flatnonzero(self._simple.is_plain)
        terms[self._simple.columns[0, plain]] = plain + self.standard.intercept
        keys = self.cells.rows * width + self.cells.columns
        return np.where(
            terms[columns] < 0, -1, np.searchsorted(keys, rows * width + terms[columns])
        )

    def entries(self, fills: Floats) -> Floats:
        """Return the entries that fills of the table's gaps give. Undefined ones are not finite."""
        result, own = np.empty((len(fills), len(self.units)), order="F"), self._computed
        _simple_entries(
            self._simple, self.cells.rows, self._terms, self.values, self._numbers, self.origins,
            self.units, _packs(fills), _packs(result),
        )  # fmt: skip
        if len(own):
            result[:, own] = (self._filler(fills) - self.origins[own]) / self.units[own]
        return result

    def dense(self, entries: Floats) -> Floats:
        """Return one walker's matrix."""
        matrix = self.fixed.copy()
        matrix[self.cells] = entries
        return matrix

    def column(self, entries: Floats, place: int) -> Floats:
        """Return one column of each walker's matrix, shaped (walker, 1, row)."""
        result = self.fixed[:, place, None].repeat(len(entries), axis=1)
        own = self._by_column[place]
        result[self.cells.rows[own]] = entries.T[own]
        return result.T[:, None]

    @cached_property
    def _by_column(self) -> list[Integers]:
        ends = np.bincount(self.cells.columns, minlength=self.fixed.shape[1]).cumsum()
        return np.split(np.argsort(self.cells.columns, kind="stable"), ends[:-1])

    def times(self, entries: Floats, coef: Floats) -> Floats:
        """Take `coef` shaped (walker, output, column) to (walker, output, row)."""
        return _product(self.fixed, *self.cells, entries, coef)

    def transposed(self, entries: Floats, weights: Floats) -> Floats:
        """Take `weights` shaped (walker, output, row) to (walker, output, column)."""
        return _product(self.fixed.T, self.cells.columns, self.cells.rows, entries, weights)

    def cluster_sums(self, entries: Floats, weights: Floats, clustering: Clustering) -> Floats:
        """Return each cluster's sum of rows times `weights`, shaped (walker, column, cluster)."""
        result = lane_zeros(clustering.n_groups, self.fixed.shape[1])
        _cluster_sums(
            self.fixed, self.cells, side_by_side(entries), side_by_side(weights[:, 0]),
            clustering.groups, result,
        )  # fmt: skip
        return result.T

    @cached_property
    def _fixed_gram(self) -> Floats:
        return self.fixed.T @ self.fixed

    def gram(self, entries: Floats) -> Floats:
        """Return X'X of each of eight walkers; or of one, if no cell varies."""
        if not entries.size:
            return self._fixed_gram[None].copy()
        half = lane_zeros(*self._fixed_gram.shape)
        _half_gram(self.fixed, self.cells, side_by_side(entries), half)
        return self._fixed_gram + (half + half.swapaxes(0, 1)).T


def refuse_undefined(matrix: ModelMatrix, entries: Floats, row: int | np.integer) -> None:
    """Name a term that is undefined in a row, under some walker's `entries`."""
    cells = matrix.fixed[row].copy()
    cells[matrix.cells.columns[matrix.cells.rows == row]] = entries[
        :, matrix.cells.rows == row
    ].sum(axis=0)
    terms = matrix.standard.terms[~np.isfinite(cells[int(matrix.standard.intercept) :])]
    what = f"The term {matrix.formula.names[terms[0]]!r} is" if len(terms) else "The prediction is"
    raise ValueError(f"{what} undefined in some row of X, as is the logarithm of zero.")


def _packs(values: Floats) -> Floats:
    return side_by_side(values).reshape(*values.shape[:0:-1], len(values) // WIDTH, WIDTH)


def _product(
    fixed: Floats, targets: Integers, sources: Integers, entries: Floats, values: Floats
) -> Floats:
    packs = _packs(values)
    result = fixed @ packs.reshape(len(packs), len(values) * values.shape[1])
    _scatter(targets, sources, _packs(entries), packs, result.reshape(-1, *packs.shape[1:]))
    return result.reshape(len(fixed), *values.shape[1::-1]).T


@kernel
def _scatter(
    targets: Integers, sources: Integers, entries: Floats, values: Floats, result: Floats
) -> None:
    cells, source, target = view(entries), view(values), view(result)
    for output in range(target.shape[1]):
        for pack in range(target.shape[2]):
            for cell in range(len(cells)):
                value = cells[cell, pack] * source[np.uintp(sources[cell]), output, pack]
                target[np.uintp(targets[cell]), output, pack] += value


@inner
def _factor(simple: SimpleTerms, side: int, term: int, value: Lanes) -> Lanes:
    value = value - simple.centres[side, term]
    if simple.is_level[side, term]:
        return where(value == 0, 1.0, 0.0)
    return clip(value, spread(simple.lows[side, term]), spread(simple.highs[side, term]))


@kernel
def _simple_entries(
    simple: SimpleTerms,
    rows: Integers,
    terms: Integers,
    values: Floats,
    numbers: Integers,
    origins: Floats,
    units: Floats,
    all_fills: Floats,
    result: Floats,
) -> None:
    fills, entries = view(all_fills), view(result)
    for cell in range(len(rows)):
        row, term = np.uintp(rows[cell]), np.uintp(terms[cell])
        for pack in range(entries.shape[1] * (simple.columns[0, term] >= 0)):
            entry = spread(1.0)
            for side in range(2):
                column = np.uintp(simple.columns[side, term])
                # An observed cell reads some gap too, which is quicker than to branch.
                seen, fill = spread(values[row, column]), fills[numbers[row, column], pack]
                entry *= _factor(simple, side, term, where(seen == seen, seen, fill))
            entries[cell, pack] = (entry - origins[cell]) / units[cell]


@kernel
def _half_gram(fixed: Floats, cells: Cells, all_entries: Floats, result: Floats) -> None:
    """Add V'(F + V / 2), where F is the fixed part of the matrix and V the varying one."""
    rows = cells.rows
    columns = cells.columns
    entries = view(all_entries)
    half = view(result)
    start = 0
    for cell in range(len(rows)):
        start = start if rows[start] == rows[cell] else cell
        value, row, target = entries[cell], fixed[rows[cell]], half[columns[cell]]
        for j in range(len(row)):
            target[j] += value * row[j]
        for other in range(start, cell):
            target[columns[other]] += value * entries[other]
        target[columns[cell]] += 0.5 * value * value


@kernel
def _cluster_sums(
    fixed: Floats, cells: Cells, entries: Floats, weights: Floats, groups: Integers, result: Floats
) -> None:
    values, own, sums = view(entries), view(weights), view(result)
    for n in range(len(fixed)):
        for j in range(fixed.shape[1]):
            sums[groups[n], j] += own[n] * fixed[n, j]
    for cell in range(len(values)):
        n = cells.rows[cell]
        sums[groups[n], cells.columns[cell]] += own[n] * values[cell]
