"""Exact linear relations among numeric columns, such as a total beside its parts.

A model keeps them only up to its noise floor, and rounding or clipping a cell breaks them. So they
are found once, and every fill is put back on them.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.models.columns.scales import Scales

SUSPECT_VARIANCE = 0.1
"""A column is tried if the pilot leaves less than this share of its variance unexplained."""
SMALLEST_SLOPES = (0.0, 0.01, 0.05, 0.2)
"""Columns with smaller standardised slopes are left out in turn, so that more rows are complete."""
EXACT = 1e-5
"""The largest residual of a relation, in standard deviations. float32 leaves less."""
NEEDED_SLOPES = (1e-2, 1e-3, EXACT)
"""Smaller ones are dropped if the relation holds without them: rounding makes slopes too."""
SPARE_CASES = 5
"""Rows beyond the slopes that a relation must fit."""
N_PROJECTIONS = 30


class Relations(NamedTuple):
    """slopes @ standardised row = 0, after `offsets` are added."""

    slopes: Floats
    """(relation, numeric column)"""
    offsets: Floats

    @classmethod
    def none(cls, size: int) -> Relations:
        return cls(np.zeros((0, size)), np.zeros(0))

    @property
    def involved(self) -> Booleans:
        return np.count_nonzero(self.slopes, axis=0) > 0

    def _families(self) -> list[tuple[Integers, Floats, Floats]]:
        """Return the columns, slopes and offsets of each set of relations that share columns."""
        uses = 1 * (self.slopes != 0)
        n_families, labels = connected_components(uses @ uses.T)
        members = [labels == family for family in range(n_families)]
        columns = [np.flatnonzero(uses[each].any(axis=0)) for each in members]
        return [
            (own, self.slopes[each][:, own], self.offsets[each])
            for own, each in zip(columns, members, strict=True)
        ]

    def restore(self, rows: Floats, gaps: Booleans, scales: Scales, *, rounded: bool) -> Booleans:
        """Move the `gaps` of filled rows onto the relations, in place, and within their limits if
        both can hold. Return the gaps that the observed cells determine.

        If `rounded`, free gaps take a value that their column can take, one at a time.
        """
        determined = np.zeros_like(gaps)
        for columns, slopes, offsets in self._families():
            cells = np.flatnonzero(gaps[:, columns].any(axis=1))[:, None], columns
            values, free = rows[cells], gaps[cells]
            if not len(values):
                continue
            family = _Family(columns, slopes, offsets, scales)
            loose = family.solve(free)[1]
            determined[cells] = free & ~loose
            on_pile = (
                rounded
                & (values == scales.limits[columns, 0])
                & (values == scales.atoms[columns, 0])
            )
            while (loose & on_pile).any():  # A draw on a lower pile stays there, if it can.
                rest = np.flatnonzero((loose & on_pile).any(axis=1))
                free[rest, (loose & on_pile)[rest].argmax(axis=1)] = False
                loose[rest] = family.solve(free[rest])[1]
            values, loose = family.project(values, free)
            while rounded and loose.any():
                rest = np.flatnonzero(loose.any(axis=1))
                first = loose[rest].argmax(axis=1)
                values[rest, first] = family.nearest(values[rest])[np.arange(len(rest)), first]
                free[rest, first] = False
                values[rest], loose[rest] = family.project(values[rest], free[rest])
            rows[cells] = np.where(gaps[cells], family.tidied(values), rows[cells])
        return determined


class _Family(NamedTuple):
    columns: Integers
    slopes: Floats
    offsets: Floats
    scales: Scales

    def nearest(self, values: Floats) -> Floats:
        return self.scales.rounded(values, self.columns, self.scales.limits[self.columns])

    def tidied(self, values: Floats) -> Floats:
        """Remove the rounding errors by which values miss a step, a limit or an atom."""
        (anchors, steps), units = (
            self.scales.lattices[self.columns].T,
            self.scales.units[self.columns],
        )
        on_step = anchors + steps * np.round((values - anchors) / np.where(steps > 0, steps, 1))
        values = np.where(
            (steps > 0) & (np.abs(on_step - values) < 10 * EXACT * units), on_step, values
        )
        nearest = self.nearest(values)
        return np.where(np.abs(nearest - values) < 1e-9 * units, nearest, values)

    def solve(self, free: Booleans) -> tuple[Floats, Booleans]:
        """Return each row's least move for its errors, and the free cells that stay loose."""
        patterns, which = np.unique(np.packbits(free, axis=1), axis=0, return_inverse=True)
        patterns = np.unpackbits(patterns, axis=1, count=free.shape[1]).astype(bool)
        parts = self.slopes * patterns[:, None]
        solvers = np.linalg.pinv(parts, rtol=100 * EXACT).astype(float)
        loose = patterns & (np.einsum("pcr,prc->pc", solvers, parts) < 1 - 1e-6)
        return solvers[which.ravel()], loose[which.ravel()]

    def project(self, values: Floats, free: Booleans) -> tuple[Floats, Booleans]:
        """Move the `free` cells onto the relations. Also return those that are still loose."""
        scales, columns, (solvers, loose) = self.scales, self.columns, self.solve(free)
        units, limits = scales.units[columns], scales.limits[columns].T
        values, rest = values.copy(), np.arange(len(values))
        for _ in range(N_PROJECTIONS):  # Alternating projections meet where both hold.
            moved = np.where(free[rest], np.clip(values[rest], *limits), values[rest])
            errors = scales.standardise(moved, columns) @ self.slopes.T + self.offsets
            moved -= free[rest] * units * np.einsum("ncr,nr->nc", solvers[rest], errors)
            values[rest] = moved
            outside = loose[rest] & ((moved < limits[0]) | (moved > limits[1]))
            rest = rest[outside.any(axis=1)]
            if not len(rest):
                break
        return values, loose


def find_relations(standard: Floats, covariance: Floats) -> Relations:
    """Find relations that all rows keep. A pilot's `covariance` says where to look.

    Each column is regressed on the earlier ones that no relation gave.
    """
    size = len(covariance)
    rest, slopes = covariance.copy(), np.eye(size)
    found = []
    for column in range(size):
        relation = None
        if rest[column, column] < SUSPECT_VARIANCE * covariance[column, column]:
            relation = _verified(standard, column, np.abs(slopes[column, :column]))
        if relation is not None:
            found.append(relation)
            continue
        later = slice(column + 1, size)
        weights = rest[later, column] / rest[column, column]
        rest[later, later] -= np.outer(weights, rest[column, later])
        slopes[later] -= np.outer(weights, slopes[column])
    table = np.reshape(found, (-1, size + 1))
    return Relations(table[:, :-1].copy(), table[:, -1].copy())


def _verified(standard: Floats, column: int, strengths: Floats) -> Floats | None:
    """Return the slopes and offset by which `column` follows from others, if it does."""
    for smallest in SMALLEST_SLOPES:
        others = np.flatnonzero(strengths > smallest)
        fit = _exact_fit(standard, column, others)
        if fit is None:
            continue
        # Without the columns that it does not need, it must hold in more rows.
        sizes = np.abs(fit[:-1])
        for least in NEEDED_SLOPES:
            fit = _exact_fit(standard, column, others[sizes > least])
            if fit is not None:
                relation = np.zeros(standard.shape[1] + 1)
                relation[[*others[sizes > least], -1]], relation[column] = fit, -1.0
                return relation
    return None


def _exact_fit(standard: Floats, column: int, others: Integers) -> Floats | None:
    rows = standard[:, [*others, column]]
    rows = rows[~np.isnan(rows).any(axis=1)]
    if not len(others) or len(rows) <= len(others) + SPARE_CASES or not np.ptp(rows[:, -1]):
        return None
    terms = np.column_stack([rows[:, :-1], np.ones(len(rows))])
    fit, _, rank, _ = np.linalg.lstsq(terms, rows[:, -1])
    is_exact = np.abs(terms @ fit - rows[:, -1]).max() < EXACT
    return fit if is_exact and rank == terms.shape[1] else None
