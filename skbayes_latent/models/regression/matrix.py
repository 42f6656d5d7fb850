"""A standardised model matrix whose cells differ between walkers wherever they read a gap."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from skbayes_latent._typing import Floats, Integers
from skbayes_latent.models.regression.designs import Design
from skbayes_latent.models.simd.compiler import kernel


class Standard(NamedTuple):
    """Each column of the matrix is (a term - origin) / unit. An intercept comes before them."""

    terms: Integers
    """Those with a coefficient to learn: not empty, nor constant beside an intercept."""
    origins: Floats
    units: Floats
    intercept: bool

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
        self.standard, first = standard, int(standard.intercept)
        rows, own = np.nonzero(design.reads(np.isnan(values))[:, standard.terms])
        self.cells = Cells(rows.copy(), own + first)
        self.fixed = standard.apply(design.matrix(values))
        """Zero in the varying cells."""
        self.fixed[self.cells] = 0.0
        self._filler = design.filler(values, rows, standard.terms[own])
        self._origins, self._units = standard.origins[own], standard.units[own]

    def entries(self, fills: Floats) -> Floats:
        """Return the entries that fills of the table's gaps give. Undefined ones are not finite."""
        entries = self._filler(fills)
        entries -= self._origins
        entries /= self._units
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
        _scatter(self.cells.rows, self.cells.columns, *_plain(entries, weights), result)
        return result

    @cached_property
    def _fixed_gram(self) -> Floats:
        return self.fixed.T @ self.fixed

    def gram(self, entries: Floats) -> Floats:
        """Return X'X of each walker."""
        half = np.zeros((len(entries), *self._fixed_gram.shape))
        _half_gram(self.fixed, self.cells, *_plain(entries), half)
        return self._fixed_gram + half + half.mT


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
