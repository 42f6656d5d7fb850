"""Derived columns: computed before the model sees a table, and made exact after it has filled."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.estimators.roots import TOLERANCE, joint_roots, nearest_roots
from skbayes_latent.inputs.expressions import Expression, not_by_row, read_expressions
from skbayes_latent.inputs.notices import warn
from skbayes_latent.inputs.schema import Schema
from skbayes_latent.inputs.tables import Table
from skbayes_latent.inputs.times import days_of


@dataclass(frozen=True)
class Derived:
    """Arrays here hold only the `columns` that the expressions involve, in that order."""

    schema: Schema
    expressions: list[Expression]
    spreads: Floats
    """(column): the unit in which the moves of different parts are compared"""
    limits: Floats
    """(column, 2): a part stays inside these while another can move instead"""

    @classmethod
    def learn(cls, derived: Any, table: Table, bounds: Floats) -> Self:
        blank = cls(table.schema, read_expressions(derived, table.schema), np.ones(0), np.ones(0))
        values = blank.computed(table).values[:, blank.columns].astype(float)
        for expression in blank.expressions:
            blank._check(expression, values, table.missing[:, expression.column])
        seen = [cells[~np.isnan(cells)] for cells in values.T]
        spreads = np.array([(cells.std() if len(cells) else 0) or 1.0 for cells in seen])
        limits = bounds[blank.columns]
        is_size = np.array([cells.min(initial=0) >= 0 for cells in seen])
        limits[is_size, 0] = np.maximum(limits[is_size, 0], 0)
        return replace(blank, spreads=spreads, limits=limits)

    def as_plain(self) -> tuple[Any, ...]:
        return [tuple(each) for each in self.expressions], self.spreads, self.limits

    @classmethod
    def from_plain(cls, plain: tuple[Any, ...], schema: Schema) -> Self:
        return cls(schema, [Expression(*each) for each in plain[0]], *plain[1:])

    @cached_property
    def columns(self) -> list[int]:
        return sorted({j for each in self.expressions for j in (each.column, *each.parts)})

    @property
    def targets(self) -> list[int]:
        return [each.column for each in self.expressions]

    def _place(self, column: int) -> int:
        return self.columns.index(column)

    def _evaluate(self, expression: Expression, values: Floats) -> Floats:
        parts = [values[:, self._place(j)] for j in expression.parts]
        return expression.evaluate(self.schema, parts)

    def _check(self, expression: Expression, values: Floats, gaps: Booleans) -> None:
        name, results = self.schema.labels[expression.column], self._evaluate(expression, values)
        for j in expression.parts:
            if j not in self.targets and np.isnan(values[:, self._place(j)]).all():
                raise ValueError(
                    f"derived column {name!r} needs {self.schema.labels[j]!r}, which has no value."
                )
        some = self._evaluate(expression, values[::-2])
        if not np.allclose(some, results[::-2], rtol=1e-12, atol=0, equal_nan=True):
            raise not_by_row(name)
        given = values[:, self._place(expression.column)]
        both = ~gaps & ~np.isnan(results)
        # Stored values are often rounded, which is no reason to warn.
        off = np.abs(results - given)[both] > (0.5 * given[both].std() + 1e-9 if both.any() else 0)
        if off.sum() > len(off) / 4:
            warn(
                f"Column {name!r} is far from {expression.text!r} in {off.sum()} of the "
                f"{len(off)} rows that show both. Check the expression and its units."
            )

    def _settled(self, values: Floats, free: Booleans) -> Floats:
        """Compute each free cell of a derived column; NaN where that cannot be done."""
        values = values.copy()
        for expression in self.expressions:
            place = self._place(expression.column)
            if (rows := free[:, place]).any():
                values[rows, place] = self._evaluate(expression, values[rows])
        return values

    def computed(self, table: Table) -> Table:
        """Return the table with the derived gaps whose parts are all observed worked out."""
        if not table.missing[:, self.targets].any():
            return table
        values = table.values.copy()
        own = values[:, self.columns].astype(float)
        values[:, self.columns] = self._settled(own, table.missing[:, self.columns])
        return replace(table, values=values)

    def _movable(self, expression: Expression, free: Booleans) -> Booleans:
        """Flag the free cells, not derived themselves, on which an expression's value depends."""
        movable, by_column = np.zeros_like(free), {each.column: each for each in self.expressions}
        for j in expression.parts:
            is_free = free[:, self._place(j)]
            if j in by_column:
                movable |= is_free[:, None] & self._movable(by_column[j], free)
            else:
                movable[:, self._place(j)] |= is_free
        return movable

    def _constrained(self, expression: Expression, free: Booleans) -> Booleans:
        """Flag the cells that must answer to an observed value of the expression."""
        return self._movable(expression, free) & ~free[:, [self._place(expression.column)]]

    def affected(self, table: Table) -> Booleans:
        """Flag the gaps of a table whose fills `reconciled` may change."""
        gaps = np.isnan(table.values)
        flags = gaps & np.isin(np.arange(gaps.shape[1]), self.targets)
        for expression in self.expressions:
            flags[:, self.columns] |= self._constrained(expression, gaps[:, self.columns])
        return flags

    def _residual(self, expression: Expression, values: Floats, free: Booleans) -> Floats:
        place = self._place(expression.column)
        if set(expression.parts) & set(self.targets):
            values = self._settled(values, free)
        target = values[:, place]
        return (self._evaluate(expression, values) - target) / (abs(target) + self.spreads[place])

    def reconciled(self, table: Table, fills: Floats, *, quiet: bool = False) -> Floats:
        """Return fills shaped (completion, gap), changed so that every expression holds."""
        gaps = np.isnan(table.values)
        rows = np.flatnonzero(self.affected(table).any(axis=1))
        if not len(rows):
            return fills
        own = np.ix_(rows, np.array(self.columns))
        places = (np.cumsum(gaps).reshape(gaps.shape) - 1)[own][gaps[own]]
        free = np.tile(gaps[own], (len(fills), 1))
        values = np.tile(table.values[own].astype(float), (len(fills), 1))
        values[free] = fills[:, places].ravel()

        self._round_times(table, values, free)
        for expression in self.expressions:
            self._solve(expression, values, free)
        if len(self.expressions) > 1:
            self._solve_together(values, free)
        broken = ~(np.abs(self._residuals(values, free)) <= TOLERANCE)
        self._round_times(table, values, free)
        settled = self._settled(values, free)
        broken |= np.isnan(settled[:, [self._place(j) for j in self.targets]])
        if broken.any() and not quiet:
            row, which = np.argwhere(broken)[0]
            warn(
                f"Column {table.name(self.targets[which])!r} cannot be made to equal "
                f"{self.expressions[which].text!r} in {broken[:, which].sum()} filled row(s), such "
                f"as row {rows[row % len(rows)]}. They keep the model's own fills. If the "
                "expression is undefined there, bound its parts with min_value and max_value."
            )
        fills = fills.copy()
        fills[:, places] = np.where(np.isnan(settled), values, settled)[free].reshape(
            len(fills), -1
        )
        return fills

    def _round_times(self, table: Table, values: Floats, free: Booleans) -> None:
        """Round dates as they will be written, so that what follows from them is exact."""
        for place, j in enumerate(self.columns):
            if j in self.schema.clocks and (rows := free[:, place]).any():
                times = self.schema.clock(j).rounded(values[rows, place], table.columns[j])
                values[rows, place] = days_of(times)

    def _residuals(self, values: Floats, free: Booleans) -> Floats:
        """Return residuals shaped (row, expression); zero where no cell answers to it."""
        residuals = np.zeros((len(values), len(self.expressions)))
        for which, expression in enumerate(self.expressions):
            if (rows := self._constrained(expression, free).any(axis=1)).any():
                residuals[rows, which] = self._residual(expression, values[rows], free[rows])
        return residuals

    def _solve(self, expression: Expression, values: Floats, free: Booleans) -> None:
        """Where the derived value is observed, move the missing part that has least far to go.

        A part that meets its limit stops there, and leaves the rest to the others.
        """
        movable = self._constrained(expression, free)
        while len(rows := np.flatnonzero(movable.any(axis=1))):
            holds = np.abs(self._residual(expression, values[rows], free[rows])) <= 1e-15
            movable[rows[holds]] = False
            rows = rows[~holds]
            roots = np.full((len(rows), len(self.columns)), np.nan)
            for place in np.flatnonzero(movable[rows].any(axis=0)).tolist():
                own = movable[rows, place]
                roots[own, place] = self._roots(
                    expression, place, values[rows[own]], free[rows[own]]
                )
            is_last = (~np.isnan(roots)).sum(axis=1, keepdims=True) == 1
            moved = np.where(is_last, roots, np.clip(roots, *self.limits.T))
            costs = np.abs(roots - values[rows]) / self.spreads + 1e9 * (moved != roots)
            best = np.nan_to_num(costs, nan=np.inf).argmin(axis=1)
            new, root = (each[np.arange(len(rows)), best] for each in (moved, roots))
            values[rows, best] = np.where(np.isnan(new), values[rows, best], new)
            movable[rows, best] = False
            movable[rows[np.isnan(new) | (new == root)]] = False

    def _roots(self, expression: Expression, place: int, values: Floats, free: Booleans) -> Floats:
        def residual(trials: Floats, rows: Integers) -> Floats:
            changed = values[rows]
            changed[:, place] = trials
            return self._residual(expression, changed, free[rows])

        levels = self.schema.categories[self.columns[place]]
        if levels is None:
            return nearest_roots(residual, values[:, place])
        every = np.arange(len(values))
        errors = [residual(np.full(len(every), float(k)), every) for k in range(len(levels))]
        holds = np.abs(errors) <= TOLERANCE
        distances = np.abs(np.arange(len(levels))[:, None] - values[:, place])
        return np.where(
            holds.any(axis=0), np.where(holds, distances, np.inf).argmin(axis=0), np.nan
        )

    def _solve_together(self, values: Floats, free: Booleans) -> None:
        """Mend the rows in which solving one expression undid another that shares its parts."""
        rows = np.flatnonzero((np.abs(self._residuals(values, free)) > TOLERANCE).any(axis=1))
        if not len(rows):
            return
        own = free[rows]
        is_number = np.array([self.schema.categories[j] is None for j in self.columns])
        movable = np.any([self._constrained(each, own) for each in self.expressions], axis=0)
        values[rows] = joint_roots(
            lambda trials, which: self._residuals(trials, own[which]),
            values[rows],
            movable * is_number * self.spreads,
        )
