"""A standardised model matrix whose cells differ between walkers wherever they read a gap."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.gaussian.batches import row_blocks
from skbayes_latent.models.regression.designs import Design
from skbayes_latent.models.simd.compiler import kernel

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
    """Methods take `entries`, shaped (walker, varying cell), beside what they multiply."""

    def __init__(self, design: Design, standard: Standard, values: Floats) -> None:
        self.design, self.standard, first = design, standard, int(standard.intercept)
        self.n_columns = values.shape[1]
        rows, own = np.nonzero(design.reads(np.isnan(values))[:, standard.terms])
        self.cells = Cells(rows.copy(), own + first)
        self.fixed = standard.apply(design.matrix(values))
        """Zero in the varying cells."""
        self.fixed[self.cells] = 0.0
        self._filler = design.filler(values, rows, standard.terms[own])
        self.origins, self.units = standard.origins[own], standard.units[own]

    @cached_property
    def is_linear(self) -> Booleans:
        """(table column): whether it is in no term, or in one that is the column as it stands"""
        terms = self.standard.terms
        plain, counts = self.design.plain[terms], np.zeros(self.n_columns, dtype=np.intp)
        for block in row_blocks(self.n_columns, self.n_columns):
            alone = np.arange(self.n_columns)[block, None] == np.arange(self.n_columns)
            counts[block] = self.design.reads(alone)[:, terms] @ np.where(plain < 0, 2, 1)
        return counts <= 1

    def plain_cells(self, rows: Integers, columns: Integers) -> Integers:
        """Return the varying cell of each of these gaps of linear columns; -1 if it has none."""
        terms, width = np.full(self.n_columns + 1, -1), self.fixed.shape[1]
        terms[self.design.plain[self.standard.terms]] = np.arange(self.standard.intercept, width)
        keys = self.cells.rows * width + self.cells.columns
        return np.where(
            terms[columns] < 0, -1, np.searchsorted(keys, rows * width + terms[columns])
        )

    def entries(self, fills: Floats) -> Floats:
        """Return the entries that fills of the table's gaps give. Undefined ones are not finite."""
        entries = self._filler(fills)
        entries -= self.origins
        entries /= self.units
        return entries

    def dense(self, entries: Floats) -> Floats:
        """Return one walker's matrix."""
        matrix = self.fixed.copy()
        matrix[self.cells] = entries
        return matrix

    def fixed_times(self, coef: Floats) -> Floats:
        """Take `coef` shaped (walker, output, column) to (walker, output, row)."""
        return (coef.reshape(-1, coef.shape[2]) @ self.fixed.T).reshape(*coef.shape[:2], -1)

    def add_varying(self, entries: Floats, coef: Floats, result: Floats) -> None:
        """Add the rest of the product to `result`. `coef` repeats if `entries` are more."""
        _scatter(self.cells.columns, self.cells.rows, *_plain(entries, coef), result)

    def times(self, entries: Floats, coef: Floats) -> Floats:
        result = self.fixed_times(coef)
        self.add_varying(entries, coef, result)
        return result

    def transposed(self, entries: Floats, weights: Floats) -> Floats:
        """Take `weights` shaped (walker, output, row) to (walker, output, column)."""
        result = (weights.reshape(-1, weights.shape[2]) @ self.fixed).reshape(
            *weights.shape[:2], -1
        )
        self.add_transposed(entries, weights, result)
        return result

    def add_transposed(self, entries: Floats, weights: Floats, result: Floats) -> None:
        _scatter(self.cells.rows, self.cells.columns, *_plain(entries, weights), result)

    @cached_property
    def _fixed_gram(self) -> Floats:
        return self.fixed.T @ self.fixed

    def gram(self, entries: Floats) -> Floats:
        """Return X'X of each walker."""
        half = np.zeros((len(entries), *self._fixed_gram.shape))
        _half_gram(self.fixed, self.cells, *_plain(entries), half)
        return self._fixed_gram + half + half.mT


def refuse_undefined(matrix: ModelMatrix, entries: Floats, row: int | np.integer) -> None:
    """Name a term that is undefined in a row, under some walker's `entries`."""
    cells = matrix.fixed[row].copy()
    design: Any = getattr(matrix.design, "own", matrix.design)
    cells[matrix.cells.columns[matrix.cells.rows == row]] = entries[
        :, matrix.cells.rows == row
    ].sum(axis=0)
    terms = matrix.standard.terms[~np.isfinite(cells[int(matrix.standard.intercept) :])]
    what = f"The term {design.names[terms[0]]!r} is" if len(terms) else "The prediction is"
    raise ValueError(f"{what} undefined in some row of X, as is the logarithm of zero.")


def _plain(*arrays: Floats) -> list[Floats]:
    return [np.ascontiguousarray(each) for each in arrays]


@kernel
def _scatter(
    sources: Integers, targets: Integers, entries: Floats, values: Floats, result: Floats
) -> None:
    for walker in range(len(result)):
        for output in range(result.shape[1]):
            own, target = entries[walker], result[walker, output]
            source = values[walker % len(values), output]
            for cell in range(len(own)):
                target[np.uintp(targets[cell])] += own[cell] * source[np.uintp(sources[cell])]


@kernel
def _half_gram(fixed: Floats, cells: Cells, entries: Floats, half: Floats) -> None:
    """Add V'(F + V / 2), where F is the fixed part of the matrix and V the varying one."""
    rows, columns, row = cells.rows, cells.columns, np.empty(fixed.shape[1])
    for walker in range(len(half)):
        start = 0
        while start < len(rows):
            for j in range(len(row)):
                row[j] = fixed[rows[start], j]
            stop = start
            while stop < len(rows) and rows[stop] == rows[start]:
                row[columns[stop]] = 0.5 * entries[walker, stop]
                stop += 1
            for cell in range(start, stop):
                value, target = entries[walker, cell], half[walker, columns[cell]]
                for j in range(len(row)):
                    target[j] += value * row[j]
            start = stop
