"""Designs turn completed rows into a model matrix. This is the interface, and simple designs."""

from typing import NamedTuple, Protocol

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers


class SimpleTerms(NamedTuple):
    """Each term is a product of two factors. The arrays are shaped (2, term).

    A factor is a column less its centre, clipped; or for levels, its indicator.
    """

    columns: Integers
    centres: Floats
    lows: Floats
    highs: Floats
    is_level: Booleans

    @classmethod
    def alone(
        cls, columns: Integers, centres: Floats, is_level: Booleans, low: float = -np.inf
    ) -> SimpleTerms:
        """Return terms of one factor: the second is clipped to one."""
        ones = np.ones(len(columns))
        return cls(
            np.array([columns, columns], dtype=np.intp),
            np.array([centres, centres], dtype=float),
            np.array([low * ones, ones]),
            np.array([np.inf * ones, ones]),
            np.array([is_level, ones < 0], dtype=bool),
        )

    def take(self, terms: Integers | Booleans) -> SimpleTerms:
        return SimpleTerms._make(np.ascontiguousarray(field[:, terms]) for field in self)

    def join(self, other: SimpleTerms) -> SimpleTerms:
        return SimpleTerms._make(np.hstack(pair) for pair in zip(self, other, strict=True))

    @property
    def is_plain(self) -> Booleans:
        """(term): whether it is a numeric column as that stands"""
        is_alone = (self.lows[1] == 1) & (self.columns[0] >= 0)
        return is_alone & np.isinf(self.lows[0]) & ~self.is_level[0]

    def matrix(self, values: Floats) -> Floats:
        return self._factor(0, values) * self._factor(1, values)

    def _factor(self, side: int, values: Floats) -> Floats:
        cells = values[:, self.columns[side]] - self.centres[side]
        cells = np.where(self.is_level[side], cells == 0, cells)
        return np.clip(cells, self.lows[side], self.highs[side], out=cells)


class Design(Protocol):
    """Its terms are the matrix's columns. The intercept is not among them."""

    def reads(self, missing: Booleans) -> Booleans:
        """Take a mask of the table's cells to one of the terms that read any of them."""

    @property
    def families(self) -> Integers:
        """(term): shared by the terms that code the levels of one column; -1 for any other"""

    @property
    def simple(self) -> SimpleTerms:
        """Its terms, with a column of -1 for each that only a formula can compute."""

    def matrix(self, values: Floats) -> Floats:
        """Return the terms of rows. Those that read a gap may hold anything."""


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
    def simple(self) -> SimpleTerms:
        return SimpleTerms.alone(self.columns, np.nan_to_num(self.levels), ~np.isnan(self.levels))

    def matrix(self, values: Floats) -> Floats:
        cells = values[:, self.columns].astype(float, copy=False)
        is_number = np.isnan(self.levels)
        return cells if is_number.all() else np.where(is_number, cells, cells == self.levels)

    def effects(self, coef: Floats) -> dict[int, Floats]:
        """Return, for each category column, the effect of each of its levels."""
        owners = np.unique(self.columns[~np.isnan(self.levels)])
        return {int(column): np.r_[0.0, coef[self.columns == column]] for column in owners}
