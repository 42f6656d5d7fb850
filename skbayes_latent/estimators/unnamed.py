"""The columns that a formula leaves out inform its gaps, unless they cannot or must not."""

from typing import Any

import numpy as np
import pandas as pd

from skbayes_latent._typing import Booleans, Floats
from skbayes_latent.inputs.frames import as_cells
from skbayes_latent.inputs.numeric import is_plain_number
from skbayes_latent.inputs.tables import LARGEST, Table

SAME_RANKS = 0.999
"""A column whose ranks correlate with those of y by this much is y."""


def unreadable(X: Any, unnamed: Booleans) -> Booleans:
    """Say which of the `unnamed` columns no model could read. They are carried along."""
    cells, result = pd.DataFrame(as_cells(X), copy=False), np.zeros(len(unnamed), dtype=bool)
    for j in np.flatnonzero(unnamed).tolist():
        column = cells.iloc[:, j]
        if is_plain_number(column.dtype):
            result[j] = column.astype(float).abs().gt(LARGEST).any()
            continue
        try:
            Table.learn(column.to_frame("column"), None, np.nan)
        except TypeError, ValueError:
            result[j] = True
    return result


def copies_of_y(table: Table, unnamed: Booleans, y: Floats) -> Booleans:
    """Say which of the `unnamed` columns are y again, perhaps in other units or labels.

    Given such a column the user's terms would say nothing of y, and `transform` would leak it.
    """
    result = np.zeros(len(unnamed), dtype=bool)
    for j in np.flatnonzero(unnamed & ~table.carried):
        both = pd.DataFrame({"column": table.values[:, j], "y": y}).dropna()
        counts, n_pairs = both.nunique(), len(both.drop_duplicates())
        if counts.min() < 2:
            continue
        is_relabelled = (counts == n_pairs).all() and 2 * n_pairs <= len(both)
        result[j] = is_relabelled or abs(both.corr("spearman").iloc[0, 1]) > SAME_RANKS
    return result
