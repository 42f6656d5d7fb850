"""A regression's y, as floats or class numbers with NaN at its gaps."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from skbayes_latent._typing import Floats
from skbayes_latent.inputs.cells import Distinct
from skbayes_latent.inputs.levels import find_levels, match_levels
from skbayes_latent.inputs.numeric import read_numbers
from skbayes_latent.inputs.tables import LARGEST


def _cells(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.isMaskedArray(y):
        y = y.tolist()
    cells = column_or_1d(np.asarray(y), warn=True)
    if len(cells) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(cells)} values.")
    return cells


def read_outcome(y: Any, n_rows: int) -> Floats:
    cells = _cells(y, n_rows)
    if cells.dtype.kind in "biuf":
        values = cells.astype(float)
    else:
        values = read_numbers(pd.Series(cells, name="y"), np.nan)[0]
    if (np.abs(values) > LARGEST).any():
        raise ValueError("Input y contains infinity or a value too large to model.")
    return values


def _labels(y: Any, n_rows: int) -> pd.Series:
    cells = _cells(y, n_rows)
    # NumPy makes floats of nullable integers that have gaps, and would round long ones.
    if cells.dtype.kind == "f" and hasattr(y, "to_list"):
        return pd.Series(y.to_list(), dtype=object, name="y")
    return pd.Series(cells, name="y")


def learn_classes(y: Any, n_rows: int) -> tuple[np.ndarray, Floats]:
    """Return the classes, sorted as scikit-learn's metrics expect, and each row's number."""
    column = _labels(y, n_rows)
    distinct = Distinct.of(column, np.nan)
    for value in distinct.values:
        if isinstance(value, float | np.floating) and not float(value).is_integer():
            raise ValueError(
                "Input y contains infinity."
                if np.isinf(value)
                else f"Unknown label type: continuous. A class cannot be {value}. Use "
                "BayesianMissingRegressor, or pass the classes as text."
            )
    levels = find_levels(column, distinct)
    if len(levels) < 2:
        raise ValueError(
            f"A classifier needs two classes; y has {len(levels)} class(es): {levels}."
        )
    classes = pd.Series(levels, dtype=column.dtype).infer_objects().to_numpy()
    return classes, distinct.spread(match_levels(distinct.values, levels))


def read_classes(y: Any, classes: np.ndarray, n_rows: int) -> Floats:
    """Return each row's class number; -1 for a class that `fit` never saw."""
    distinct = Distinct.of(_labels(y, n_rows), np.nan)
    places = match_levels(distinct.values, pd.Series(classes).to_numpy(dtype=object))
    return distinct.spread([-1 if place is None else place for place in places])
