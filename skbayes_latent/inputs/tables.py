"""The caller's table as a float array with NaN at the gaps, and fills back in its own form."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats, Integers
from skbayes_latent.inputs.cells import Distinct
from skbayes_latent.inputs.columns import CARRIED, EMPTY, LEVELS, NUMERALS, TIMES
from skbayes_latent.inputs.frames import as_cells, as_pandas, as_source, columns_of, is_frame
from skbayes_latent.inputs.levels import write_levels
from skbayes_latent.inputs.notices import warn
from skbayes_latent.inputs.numeric import (
    LONG,
    is_float32,
    is_plain_number,
    mark_gaps,
    write_beside_text,
    write_numbers,
)
from skbayes_latent.inputs.schema import Schema

LARGEST = 1e150
"""Past this, the square of a value overflows."""


@dataclass(frozen=True)
class Table:
    """The caller's table, read. Nothing here writes to the caller's data."""

    source: Any
    cells: Any
    schema: Schema
    values: Floats
    """Numbers, days and level numbers; NaN wherever the model is told nothing."""
    missing: Booleans
    """The cells to fill. Unseen levels and carried columns are NaN too, but stay as they are."""

    @classmethod
    def learn(
        cls, source: Any, declared: Any, missing_values: Any, passthrough: Any = None
    ) -> Table:
        """Find what each column holds, and read the table."""
        cells = as_cells(source)
        if 0 in cells.shape:
            raise ValueError(
                f"X needs at least one row and one column; its shape is {cells.shape}."
            )
        schema = Schema.learn(cells, declared, passthrough, missing_values)
        return cls.read(source, cells, schema, missing_values)

    @classmethod
    def read(cls, source: Any, cells: Any, schema: Schema, missing_values: Any) -> Table:
        floats = _as_floats(cells, missing_values) if schema.is_numeric else None
        if floats is not None:
            values, missing = mark_gaps(floats, missing_values, narrow=is_float32(floats.dtype))
        else:
            values = np.empty(cells.shape, order="F")
            missing = np.empty(cells.shape, dtype=bool, order="F")
            for j, column in enumerate(columns_of(cells)):
                values[:, j], missing[:, j] = schema.read(j, column, missing_values)
        table = cls(source, cells, schema, values, missing)
        if len(values):
            table._refuse_huge()
        return table

    def _refuse_huge(self) -> None:
        extremes = np.fmax.reduce(self.values, axis=None), np.fmin.reduce(self.values, axis=None)
        if any(abs(float(extreme)) > LARGEST for extreme in extremes):
            row, column = np.argwhere(np.abs(self.values.astype(float)) > LARGEST)[0]
            raise ValueError(
                f"Column {self.name(column)!r} contains infinity or a value too large to model "
                f"({self.values[row, column]} in row {row}). Replace it with NaN if it is a gap."
            )

    def name(self, column: int | np.integer) -> Any:
        return self.schema.labels[column]

    @cached_property
    def columns(self) -> list[pd.Series]:
        """The cells as they were given."""
        return columns_of(self.cells)

    @property
    def categories(self) -> list[np.ndarray | None]:
        return self.schema.categories

    @property
    def categorical(self) -> Booleans:
        return self.schema.flags(LEVELS)

    @property
    def carried(self) -> Booleans:
        return self.schema.flags(CARRIED)

    @property
    def empty(self) -> Booleans:
        """Which modelled columns have no value."""
        return np.isnan(self.values).all(axis=0) & ~self.carried

    @property
    def ordered(self) -> Booleans:
        """Which columns' levels have an order: those of an ordered dtype, and False and True."""
        ordered = self.categorical
        for j, levels in enumerate(self.categories):
            if levels is not None:
                are_flags = all(isinstance(level, bool) for level in levels)
                ordered[j] = are_flags or getattr(self.columns[j].dtype, "ordered", False)
        return ordered

    def _unread(self, column: int) -> Booleans:
        return np.isnan(self.values[:, column]) & ~self.missing[:, column]

    def warn_of_unseen(self) -> None:
        found = []
        for j, kind in enumerate(self.schema.kinds):
            if kind in (LEVELS, NUMERALS) and (unread := self._unread(j)).any():
                unseen = self.columns[j][unread].drop_duplicates().tolist()
                found.append(
                    f"{len(unseen)} in {unread.sum()} row(s) of column {self.name(j)!r}, "
                    f"such as {unseen[0]!r}"
                )
        if found:
            warn(f"X has levels that fit never saw, which tell it nothing: {'; '.join(found)}.")

    def warn_of_carried_gaps(self) -> None:
        names = [
            self.name(j)
            for j, kind in enumerate(self.schema.kinds)
            if kind == CARRIED and _has_gaps(self.columns[j])
        ]
        if names:
            warn(
                f"Gaps remain in {names}: identifiers, free text and the columns in passthrough "
                "are carried along, and not filled."
            )

    def completed(
        self,
        fills: Floats,
        kept: Integers,
        *,
        as_given: bool,
        extra: dict[str, Any] | None = None,
        to_pandas: bool = False,
    ) -> Any:
        """Return the `kept` columns with `fills`, one a NaN of `values`, and `extra` after them.

        Numeric tables come back as arrays, as from scikit-learn's imputers, unless `as_given`.
        Others come back in their own container, or if asked in a pandas frame.
        """
        values, extra = np.array(self.values, order="C"), extra or {}
        largest = np.finfo(values.dtype).max
        values[np.isnan(values)] = np.clip(fills, -largest, largest)
        if self._all_numbers(kept):
            if not (as_given and is_frame(self.source)):
                values = values[:, kept] if len(kept) < values.shape[1] else values
                return np.column_stack([values, *extra.values()]) if extra else values
            if isinstance(self.source, pd.DataFrame) and set(self.cells.dtypes) == {values.dtype}:
                return pd.DataFrame(values[:, kept], self.cells.index, self.cells.columns[kept])
        filled = {j: self._filled(j, values[:, j], as_given) for j in kept}
        changed = {j: array for j, array in filled.items() if array is not None}
        build = as_pandas if to_pandas else as_source
        return build(self.source, self.cells, changed, kept, extra)

    def _all_numbers(self, kept: Integers) -> bool:
        if not self.schema.is_numeric:
            return False
        kinds = self.schema.kinds
        return not any(kinds[j] in (NUMERALS, EMPTY) and self._unread(j).any() for j in kept)

    def _filled(self, j: int, values: Floats, as_given: bool) -> Any:
        """Return a column's new cells, or None if it stays as it is."""
        column, gaps, kind = self.columns[j], self.missing[:, j], self.schema.kinds[j]
        levels = self.categories[j]
        if levels is not None:
            return write_levels(column, levels, values, gaps) if gaps.any() else None
        if kind == TIMES:
            return self.schema.clock(j).write(column, values, gaps) if gaps.any() else None
        if kind == CARRIED or self._unread(j).any():
            return write_beside_text(column, values, gaps) if gaps.any() else None
        if gaps.any() or column.dtype.kind not in "biuf":
            return write_numbers(column, values, gaps, as_given=as_given)
        return None


def _as_floats(cells: Any, missing_values: Any) -> Any:
    """Return a table of plain numbers as one array; None if it must be read column by column."""
    if isinstance(cells, np.ndarray):
        return cells
    dtypes = set(cells.dtypes)
    narrow = set(map(is_float32, dtypes))
    if not all(map(is_plain_number, dtypes)) or (len(narrow) > 1 and not pd.isna(missing_values)):
        return None
    floats = cells.to_numpy(dtype=np.float32 if all(narrow) else float, na_value=np.nan)
    if any(dtype.kind != "f" for dtype in dtypes) and len(floats):
        extremes = np.fmax.reduce(floats, axis=None), np.fmin.reduce(floats, axis=None)
        if any(abs(extreme) >= LONG for extreme in extremes):
            return None
    return floats


def _has_gaps(column: pd.Series) -> bool:
    if column.hasnans:
        return True
    is_text = pd.api.types.infer_dtype(column) == "string"
    return is_text and bool(Distinct.of(column, np.nan).gaps.any())
