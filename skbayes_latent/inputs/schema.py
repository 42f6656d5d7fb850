"""What `fit` learns of a table's columns, by which every later batch is read."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.inputs.cells import Distinct
from skbayes_latent.inputs.columns import (
    CARRIED,
    EMPTY,
    LEVELS,
    NUMBERS,
    NUMERALS,
    TIMES,
    find_kind,
)
from skbayes_latent.inputs.frames import columns_of
from skbayes_latent.inputs.levels import find_levels, read_levels
from skbayes_latent.inputs.names import find_columns, labels_of
from skbayes_latent.inputs.numeric import is_plain_number, mark_gaps, read_numbers
from skbayes_latent.inputs.times import Clock

MAX_COLUMNS = 50_000
FIRST_ROWS = 64
"""They nearly always show that a column is not empty, which spares a long table a pass."""


class Schema(NamedTuple):
    """Its fields are builtins and arrays, which is all that a pickle may hold."""

    labels: list[Any]
    kinds: list[str]
    categories: list[np.ndarray | None]
    """For each column, its levels; None for any other kind."""
    clocks: dict[int, tuple[str, ...]]
    """The fields of a `Clock`, by the position of its column."""

    @classmethod
    def learn(cls, cells: Any, declared: Any, passthrough: Any, missing_values: Any) -> Schema:
        n_columns = cells.shape[1]
        if n_columns > MAX_COLUMNS:
            raise ValueError(f"X has {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}.")
        schema = cls(labels_of(cells), [NUMBERS] * n_columns, [None] * n_columns, {})
        chosen = find_columns(declared, cells, "categorical_features")
        carried = find_columns(passthrough, cells, "passthrough", by_label=True)
        for j in np.flatnonzero(chosen & carried).tolist():
            raise ValueError(
                f"Column {schema.labels[j]!r} is in both categorical_features and passthrough."
            )
        # Floats with a value in the first rows need no closer look, which spares a wide table.
        unsettled = np.flatnonzero(chosen | carried | ~_shows_floats(cells, missing_values))
        columns = columns_of(pd.DataFrame(cells, copy=False).iloc[:, unsettled])
        for j, column in zip(unsettled.tolist(), columns, strict=True):
            if n_columns == 1:
                _refuse_whole_lines(column)
            kind = CARRIED if carried[j] else find_kind(column, missing_values, declared=chosen[j])
            if kind == LEVELS:
                schema.categories[j] = find_levels(column, Distinct.of(column, missing_values))
            elif kind == TIMES:
                schema.clocks[j] = tuple(Clock.learn(column, missing_values))
            elif kind == NUMBERS and _is_empty(column, missing_values):
                kind = EMPTY
            schema.kinds[j] = kind
        return schema

    def clock(self, column: int) -> Clock:
        return Clock(*self.clocks[column])

    def flags(self, *kinds: str) -> Booleans:
        """Say which columns are of any of these kinds."""
        return np.array([kind in kinds for kind in self.kinds])

    @property
    def is_numeric(self) -> bool:
        return set(self.kinds) <= {NUMBERS, NUMERALS, EMPTY}

    def read(self, j: int, column: pd.Series, missing_values: Any) -> tuple[Floats, Booleans]:
        """Return a column as floats, and its gaps. A cell that is NaN but no gap stays as it is."""
        kind, levels = self.kinds[j], self.categories[j]
        if levels is not None:
            return read_levels(column, levels, missing_values)
        if kind == TIMES:
            return self.clock(j).read(column, missing_values)
        if kind != CARRIED:
            try:
                return read_numbers(column, missing_values, lenient=kind == NUMERALS)
            except TypeError, ValueError:
                if kind != EMPTY:
                    raise
        return np.full(len(column), np.nan), np.zeros(len(column), dtype=bool)


def _shows_floats(cells: Any, missing_values: Any) -> Booleans:
    """Say which columns are of NumPy's floats, and have a value in their first rows."""
    head = pd.DataFrame(cells, copy=False).iloc[:FIRST_ROWS]
    shows = np.array([dtype in (np.float32, np.float64) for dtype in head.dtypes], dtype=bool)
    gaps = mark_gaps(head.iloc[:, shows].to_numpy(float), missing_values, narrow=False)[1]
    shows[shows] = ~gaps.all(axis=0)
    return shows


def _is_empty(column: pd.Series, missing_values: Any) -> bool:
    if not is_plain_number(column.dtype):
        return False
    return all(
        mark_gaps(part.to_numpy(float, na_value=np.nan), missing_values, narrow=False)[1].all()
        for part in (column.array[:FIRST_ROWS], column.array)
    )


def _refuse_whole_lines(column: pd.Series) -> None:
    name = str(column.name)
    if set(name) & set(";\t|,") and not is_plain_number(column.dtype):
        separator = max(";\t|,", key=name.count)
        if separator in ";\t" or all(separator in str(cell) for cell in column.dropna().head()):
            raise ValueError(
                f"X has one column, {name!r}, which looks like a whole header line. "
                "Name the file's separator when reading it (sep= in pandas.read_csv)."
            )
