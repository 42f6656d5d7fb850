"""The `shift` of a sensitivity analysis, as an amount to add to each drawn gap."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Floats
from skbayes_latent.inputs.columns import CARRIED, LEVELS, TIMES
from skbayes_latent.inputs.names import find_column
from skbayes_latent.inputs.numeric import read_numbers
from skbayes_latent.inputs.tables import Table
from skbayes_latent.inputs.times import Clock


def read_shift(shift: Any, table: Table, derived: Collection[int]) -> Floats:
    """Return one amount a NaN of `table.values`, in the order of the fills."""
    if not isinstance(shift, Mapping | pd.Series):
        raise TypeError(f"shift must be a dict, such as {{'pressure': -5}}; got {shift!r}.")
    rows, columns = np.nonzero(np.isnan(table.values))
    amounts = np.zeros(len(rows))
    for key, value in shift.items():
        j = find_column(key, table.schema.labels, "shift")
        if table.schema.kinds[j] in (LEVELS, CARRIED):
            raise ValueError(f"shift names {key!r}, which is not modelled as numbers or dates.")
        if j in derived:
            raise ValueError(f"shift names {key!r}, which is derived. Shift its parts instead.")
        own = columns == j
        amounts[own] = _by_row(value, table, j)[rows[own]]
        if not np.isfinite(amounts[own]).all():
            raise ValueError(f"The shift of {key!r} must be finite at each of its gaps.")
    return amounts


def _by_row(value: Any, table: Table, j: int) -> Floats:
    what, n_rows = f"The shift of {table.name(j)!r}", len(table.values)
    if np.shape(value) not in ((), (n_rows,)):
        raise ValueError(f"{what} must be one value, or one for each of the {n_rows} rows.")
    is_labelled = isinstance(value, pd.Series) and isinstance(table.source, pd.DataFrame)
    if is_labelled and not value.index.equals(table.source.index):
        raise ValueError(f"{what} must have the same index as X.")
    cells = pd.Series(np.asarray(value) if np.ndim(value) else [value], name=table.name(j))
    is_time = table.schema.kinds[j] == TIMES
    try:
        read = Clock("durations", "us", "").read if is_time else read_numbers
        return np.broadcast_to(read(cells, np.nan)[0], n_rows)
    except ValueError:
        wanted = "a duration, such as pandas.Timedelta(days=7)" if is_time else "a number"
        raise ValueError(f"{what} must be {wanted}; got {cells.iloc[0]!r}.") from None
