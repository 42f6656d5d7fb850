"""A regression's y, as floats with NaN at its gaps."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import column_or_1d

from skbayes_latent._typing import Floats
from skbayes_latent.inputs.numeric import read_numbers
from skbayes_latent.inputs.tables import LARGEST


def read_outcome(y: Any, n_rows: int) -> Floats:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if np.ma.isMaskedArray(y):
        y = np.where(np.ma.getmaskarray(y), np.nan, y.data)
    cells = column_or_1d(np.asarray(y), warn=True)
    if len(cells) != n_rows:
        raise ValueError(f"X has {n_rows} rows, but y has {len(cells)} values.")
    if cells.dtype.kind in "biuf":
        values = cells.astype(float)
    else:
        values = read_numbers(pd.Series(cells, name="y"), np.nan)[0]
    if (np.abs(values) > LARGEST).any():
        raise ValueError("Input y contains infinity or a value too large to model.")
    return values
