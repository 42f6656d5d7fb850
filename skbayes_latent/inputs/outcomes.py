"""A regression's y, as floats or class numbers with NaN at its gaps."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from skbayes_latent._typing import Floats
from skbayes_latent.inputs.cells import Distinct
from skbayes_latent.inputs.levels import find_levels, match_levels
from skbayes_latent.inputs.numeric import read_numbers
from skbayes_latent.inputs.tables import LARGEST


def _cells(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.isMaskedArray(y):
        y = np.where(np.ma.getmaskarray(y), np.nan, y.data)
    # NumPy turns the NaNs of a list into text if any cell is text, and those are gaps as well.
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


def learn_classes(y: Any, n_rows: int) -> tuple[np.ndarray, Floats]:
    """Return the classes, sorted as scikit-learn's metrics expect, and each row's number."""
    cells = _cells(y, n_rows)
    column = pd.Series(cells, name="y")
    distinct = Distinct.of(column, np.nan)
    if cells.dtype.kind == "f":
        if np.isinf(cells).any():
            raise ValueError("Input y contains infinity.")
        check_classification_targets(cells[~distinct.gaps])
    levels = find_levels(column, distinct)
    if len(levels) < 2:
        raise ValueError(
            f"A classifier needs two classes; y has {len(levels)} class(es): {levels}."
        )
    classes = levels.astype(cells.dtype) if cells.dtype != object else levels
    if pd.api.types.infer_dtype(classes) in ("boolean", "integer", "floating"):
        classes = np.array(classes.tolist(), dtype=None if cells.dtype == object else cells.dtype)
    return classes, distinct.spread(match_levels(distinct.values, levels))


def read_classes(y: Any, classes: np.ndarray, n_rows: int, unseen: float = np.nan) -> Floats:
    """Return each row's class number; `unseen` for a class that `fit` never saw."""
    distinct = Distinct.of(pd.Series(_cells(y, n_rows), name="y"), np.nan)
    places = match_levels(distinct.values, classes.astype(object))
    return distinct.spread([unseen if place is None else place for place in places])
