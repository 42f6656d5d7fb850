"""`min_value` and `max_value`, as limits for each column and, where they differ, for each row."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from skbayes_latent._typing import Floats
from skbayes_latent.inputs.cells import number
from skbayes_latent.inputs.columns import CARRIED, LEVELS, TIMES
from skbayes_latent.inputs.names import find_column
from skbayes_latent.inputs.numeric import read_numbers
from skbayes_latent.inputs.tables import Table
from skbayes_latent.inputs.times import is_time

_OPEN = np.array([-np.inf, np.inf])


class Bounds(NamedTuple):
    """Lower and upper limits, in the units of `Table.values`. An open end is infinite."""

    columns: Floats
    """(column, 2): the limits that hold for every row"""
    rows: Floats | None
    """(row, column, 2): all limits, those of `columns` included; None if none differs by row"""


def read_bounds(table: Table, min_value: Any, max_value: Any, missing_values: Any) -> Bounds:
    """Read the arguments against the table of a `fit`, or against any later batch."""
    columns, by_row = np.tile(_OPEN, (len(table.schema.kinds), 1)), {}
    for side, (argument, given) in enumerate(
        {"min_value": min_value, "max_value": max_value}.items()
    ):
        for j, value in _by_column(table, given, argument).items():
            limit = _limit(table, j, value, argument, missing_values)
            limit = np.where(np.isnan(limit), _OPEN[side], limit)
            if limit.ndim:
                by_row[j, side] = limit
            else:
                columns[j, side] = limit
    for j in np.flatnonzero(columns[:, 0] >= columns[:, 1]).tolist():
        raise ValueError(f"min_value must be below max_value in column {table.name(j)!r}.")
    if not by_row:
        return Bounds(columns, None)

    rows = np.tile(columns, (len(table.values), 1, 1))
    for (j, side), limit in by_row.items():
        rows[:, j, side] = limit
    # Equal limits in a row are allowed: that is how an interval records an exact value.
    for row, j in np.argwhere((rows[..., 0] > rows[..., 1]) & table.missing):
        raise ValueError(f"min_value is above max_value in row {row} of column {table.name(j)!r}.")
    return Bounds(columns, rows)


def _by_column(table: Table, given: Any, argument: str) -> dict[int, Any]:
    """Return the limits by position, without those of columns that can have none."""
    labels, kinds = table.schema.labels, table.schema.kinds
    if isinstance(given, Mapping | pd.Series):
        entries = {find_column(key, labels, argument): value for key, value in given.items()}
    elif np.ndim(given) == 0:
        if isinstance(given, str) and number(given) is None:
            raise ValueError(f"{argument} must say which column {given!r} limits, as in a dict.")
        entries = {j: given for j, kind in enumerate(kinds) if kind != TIMES}
    elif np.shape(given) == (len(labels),):
        entries = dict(enumerate(given))
    else:
        raise ValueError(
            f"{argument} must be a number, a dict by name, or one for each of the {len(labels)} "
            f"columns of X; its shape is {np.shape(given)}."
        )
    # A Series such as X.min() covers every column, but a dict's entries are all meant.
    for j in entries if isinstance(given, Mapping) else ():
        if kinds[j] in (LEVELS, CARRIED):
            raise ValueError(
                f"{argument} names {labels[j]!r}, which is not modelled as numbers or dates."
            )
    return {j: value for j, value in entries.items() if kinds[j] not in (LEVELS, CARRIED)}


def _limit(table: Table, j: int, value: Any, argument: str, missing_values: Any) -> Any:
    """Return one limit, or one a row; NaN for none."""
    schema = table.schema
    what = f"{argument} for column {table.name(j)!r}"
    if np.ndim(value):
        raise ValueError(f"{what} must be one value. For a limit by row, name a column of X.")
    if isinstance(value, str) and value in schema.labels:
        other = schema.labels.index(value)
        if other == j:
            raise ValueError(f"{what} names that column itself.")
        read = schema.clock(j).read if schema.kinds[j] == TIMES else read_numbers
        return read(table.columns[other], missing_values)[0]
    if pd.isna(value) or value in (-np.inf, np.inf):
        return np.nan if pd.isna(value) else value
    if schema.kinds[j] == TIMES and is_time(value):
        return schema.clock(j).read(pd.Series([value], name=table.name(j)), np.nan)[0][0]
    if schema.kinds[j] != TIMES and number(value) is not None:
        return number(value)
    wanted = "a date or duration" if schema.kinds[j] == TIMES else "a number"
    raise ValueError(f"{what} must be {wanted}, or name a column of X; got {value!r}.")
