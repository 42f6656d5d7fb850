"""Designs turn completed rows into a model matrix. This is the interface, and simple designs."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers


class Design(Protocol):
    """Its terms are the matrix's columns. The intercept is not among them."""

    def reads(self, missing: Booleans) -> Booleans:
        """Take a mask of the table's cells to one of the terms that read any of them."""

    @property
    def families(self) -> Integers:
        """(term): shared by the terms that code the levels of one column; -1 for any other"""

    @property
    def plain(self) -> Integers:
        """(term): the numeric column that it is, as that stands; -1 for any other"""

    def matrix(self, values: Floats) -> Floats:
        """Return the terms of rows. Those that read a gap may hold anything."""

    def filler(self, values: Floats, rows: Integers, terms: Integers) -> Callable[[Floats], Floats]:
        """Return a function from fills of the gaps, shaped (fill, gap), to these cells' values."""


class PlainDesign(NamedTuple):
    """Each numeric column, and an indicator of each level but a column's first."""

    columns: Integers
    levels: Floats
    """(term): the level number; NaN for a numeric column"""

    @classmethod
    def of(cls, n_terms: list[int], categorical: Booleans) -> PlainDesign:
        columns = np.repeat(np.arange(len(n_terms)), n_terms)
        levels = np.arange(len(columns)) - np.searchsorted(columns, columns) + 1.0
        return cls(columns, np.where(categorical[columns], levels, np.nan))

    def reads(self, missing: Booleans) -> Booleans:
        return missing[:, self.columns]

    @property
    def families(self) -> Integers:
        return np.where(np.isnan(self.levels), -1, self.columns)

    @property
    def plain(self) -> Integers:
        return np.where(np.isnan(self.levels), self.columns, -1)

    def matrix(self, values: Floats) -> Floats:
        return _coded(values[:, self.columns].astype(float, copy=False), self.levels)

    def filler(self, values: Floats, rows: Integers, terms: Integers) -> Callable[[Floats], Floats]:
        return partial(_filled, gap_numbers(values)[rows, self.columns[terms]], self.levels[terms])

    def effects(self, coef: Floats) -> dict[int, Floats]:
        """Return, for each category column, the effect of each of its levels."""
        owners = np.unique(self.columns[~np.isnan(self.levels)])
        return {int(column): np.r_[0.0, coef[self.columns == column]] for column in owners}


def _filled(gaps: Integers, levels: Floats, fills: Floats) -> Floats:
    return _coded(np.take(fills, gaps, axis=1), levels)


def _coded(cells: Floats, levels: Floats) -> Floats:
    is_number = np.isnan(levels)
    return cells if is_number.all() else np.where(is_number, cells, cells == levels)


def gap_numbers(values: Floats) -> Integers:
    """Return each gap's place among the gaps, in row-major order."""
    return np.cumsum(np.isnan(values), dtype=np.intp).reshape(values.shape) - 1


def joined_fillers(
    first: Callable[[Floats], Floats], second: Callable[[Floats], Floats], is_first: Booleans
) -> Callable[[Floats], Floats]:
    """Return the filler of cells, some of which the `first` fills and the rest the `second`."""
    places = np.argsort(np.argsort(~is_first, kind="stable"))
    return lambda fills: np.hstack([first(fills), second(fills)]).take(places, axis=1)
